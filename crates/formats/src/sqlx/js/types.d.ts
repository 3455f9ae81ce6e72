// biome-ignore lint/suspicious/noExplicitAny: a config is whatever the project wrote, and Rust checks it
type Config = Record<string, any>;

/** SQL, a list of statements, or a callback that gives either. */
type Contextable = string | null | undefined | Contextable[] | ((ctx: object) => Contextable);

/** Where an action was made: the number of a SQLX template, or a stack trace. */
type Site = number | string;

interface Reference {
  database?: string;
  schema?: string;
  name: string;
  includeDependentAssertions?: boolean;
}

/** The functions that `host.rs` provides. */
interface Host {
  /** JSON. */
  projectConfig: string;
  coreVersion: string;
  locate(from: string, request: string): string;
  /** A module's wrapper, the JSON of a data file's exports, or a SQLX file's wrapper with its outline. */
  load(path: string): ((...scope: unknown[]) => unknown) | string | Template;
  splice(template: number, section: number, values: string[]): string[];
  /** Gives the quoted name. Each part that is not given is empty. */
  resolve(database: string, schema: string, name: string, depend: boolean, assertions: boolean | undefined): string;
  /** Gives the same text for every spelling of one table. */
  identify(database: string, schema: string, name: string): string;
  own(part: "self" | "database" | "schema" | "name"): string;
  incrementCondition(expression: string): string;
  contents(path: string): string;
  fileName(site: Site): string;
  report(message: string): void;
  log(message: string): void;
}

interface Template {
  id: number;
  name: string;
  type: string;
  wrapper(...scope: unknown[]): [Config, (ctx: unknown, section: number) => string[]];
  /** Section numbers. The main query is section 0. */
  where?: number;
  pre?: number;
  post?: number;
  inputs?: [string[], number][];
}

declare var dripstoneHost: Host;

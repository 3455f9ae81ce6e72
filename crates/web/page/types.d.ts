// The API's answers, as docs/serve.md describes them.

interface Problem {
  message: string;
  file: string | null;
  line: number | null;
  code: string | null;
  hints: string[];
}

interface Model {
  name: string;
  label: string;
  kind: string;
  format: string;
  strategy: string | null;
  file: string | null;
  description: string | null;
  tags: string[];
  parents: number[];
  has_rows: boolean;
  protected: boolean;
  verifiable: boolean;
  partitioned: boolean;
  windowed: boolean;
  scheduled: boolean;
}

interface ModelDetail extends Model {
  source: string | null;
  line: number | null;
  errors: Problem[];
  report: Outcome | null;
  verification: (Outcome & { at: string; is_outdated: boolean }) | null;
  printed: string[];
}

interface Project {
  revision: number;
  name: string;
  target: string;
  engine: string;
  environment: string | null;
  metered: boolean;
  watching: boolean;
  errors: Problem[];
  warnings: Problem[];
  models: Model[];
}

interface Counts {
  inserted: number;
  updated: number;
  deleted: number;
}

interface Run extends Counts {
  started_at: string;
  seconds: number;
  action: string;
  reason: string;
}

interface Table {
  columns: { name: string; type: string; number: boolean }[];
  rows: (string | null)[][];
}

interface Outcome extends Counts {
  name: string;
  kind: string;
  action: string;
  reason: string;
  seconds: number;
  bytes_estimated?: number;
  notes: string[];
  errors: Problem[];
  sample: Table | null;
  difference: Difference | null;
}

interface Tally {
  missing: number;
  extra: number;
  changed: number;
}

interface Difference extends Tally {
  key: string[];
  sample: Table;
  period_count: number;
  periods: (Tally & { period: string })[];
}

type Status =
  "unknown" | "new" | "built" | "behind" | "differs" | "edited" | "failed" | "broken" | "disabled" | "source";
type Look = Status | "queued" | "running";

interface Standing {
  status: Status;
  activity: "queued" | "running" | null;
  progress: [number, number] | null;
  last_run: Run | null;
  failed_partitions: number;
  version: number;
}

interface Job {
  id: number;
  action: "refresh" | "restore" | "verify" | "repair";
  cause: "request" | "save" | "schedule";
  full: boolean;
  retry: boolean;
  models: string[];
  status: "queued" | "running" | "succeeded" | "failed" | "cancelled";
  started_at: string | null;
  finished_at: string | null;
  waiting_for: string | null;
  total: number;
  done: number;
  succeeded: number;
  failed: number;
  skipped: number;
  error: Problem | null;
}

interface Order {
  action: Job["action"];
  models?: string[];
  upstream?: boolean;
  downstream?: boolean;
  full?: boolean;
  keep_history?: boolean;
  partitions?: string[];
  failed_partitions?: boolean;
}

interface News {
  revision: number;
  project_revision: number;
  errors: Problem[];
  target_busy: boolean;
  jobs: Job[];
  models: Record<string, Standing>;
}

interface Layout {
  models: string[];
  nodes: { column: number; y: number }[];
  edges: { from: number; to: number; through: number[] }[];
}

interface Chart {
  svg: string;
  slots: [number, number][];
}

interface Kept {
  table: string;
  rows: number;
  kept_at: string;
  expires_at: string;
}

interface StoredState {
  exists: boolean;
  rows: number | null;
  definition_changed: boolean | null;
  notes: string[];
  facts: Record<string, string>;
  values: Record<string, string>;
  kept: Kept[];
  stored: object | null;
}

interface Partition {
  key: string;
  data: string;
  status: "failed" | "pending" | "loaded";
  executed_at: string | null;
  seconds: number;
  watermark: string | null;
  error: string | null;
}

// The page's own.

type Child = Node | string | null | undefined | false | Child[];
type Params = Record<string, string | number | boolean | undefined>;

/** What a tab is given each time that it is drawn. */
interface Visit<Choices> {
  model: Model;
  /** Asks for one of the model's parts, such as `/rows`. */
  get<T>(part: string, params?: Params): Promise<T>;
  width: number;
  /** What the user has picked in the tab. It lasts until another tab or model is opened. */
  choices: Partial<Choices>;
  choose(choices: Partial<Choices>): void;
}

interface Tab<Choices = object> {
  id: string;
  title: string;
  /** Drawing it reads the whole table, on an engine that bills for that. */
  scans?: boolean;
  applies(model: Model): boolean;
  draw(visit: Visit<Choices>): Promise<Child>;
}

/** One of the ways to draw the graph. */
interface Picture {
  element: HTMLElement;
  /** Each model's link. */
  links: Map<string, HTMLElement>;
  select(name: string | undefined): void;
}

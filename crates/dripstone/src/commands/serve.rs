use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use clap::Args;
use dripstone_formats::parse_duration;
use dripstone_model::{Diagnostic, Target};
use dripstone_refresh::Event;
use dripstone_web::{Config, Project, Refusal, Server, Workspace};

use crate::Exit;
use crate::args::{Common, OverrideArgs};
use crate::context::{Context, on_interrupt};
use crate::output::{self, BOLD, DIM, Progress, inert};

#[derive(Args)]
pub struct ServeArgs {
    /// 0 takes any port that is free
    #[arg(long, value_name = "N", default_value = "8484")]
    port: u16,
    /// The address to listen on. Any but loopback needs a token in DRIPSTONE_TOKEN
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// A name that the server may be reached by, which needs a token too; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Refresh a model when its file is saved [default: only on DuckDB]
    #[arg(long)]
    watch: bool,
    /// Read the files at the start, and then only when asked to
    #[arg(long, conflicts_with = "watch")]
    no_watch: bool,
    /// How often to ask triggers' queries
    #[arg(long, value_name = "TIME", default_value = "1m")]
    poll: String,
    #[command(flatten)]
    overrides: OverrideArgs,
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { "127.0.0.1" } else { text }.parse()
}

pub fn serve(mut common: Common, args: ServeArgs) -> Result<(), Exit> {
    let context = Context::new(&common, &args.overrides)?;
    let poll = parse_duration(&args.poll).map_err(Exit::wrong)?.unsigned_abs();
    if poll.as_secs() == 0 {
        return Err(Exit::wrong(Diagnostic::new("--poll must be at least 1s")));
    }
    let is_local = matches!(context.settings.target, Target::DuckDb(_));
    let watch = args.watch || is_local && !args.no_watch;
    let token = std::env::var("DRIPSTONE_TOKEN").ok().filter(|token| !token.is_empty());
    let config = Config { address: SocketAddr::new(args.host, args.port), hosts: args.allow_host, token, watch, poll };

    // The settings are read again from inside the project's folder, where relative paths would mean something else.
    common.project.clone_from(&context.settings.folder);
    if let Target::DuckDb(path) = &context.settings.target
        && (common.target.is_some() || std::env::var_os("DRIPSTONE_TARGET").is_some_and(|text| !text.is_empty()))
    {
        common.target = Some(path.display().to_string());
    }
    context.enter()?;
    let (target, dialect) = (inert(&context.target), context.settings.target.dialect());
    let files = Files { common, overrides: args.overrides, first: context };
    let server = Server::bind(Box::new(files), config).map_err(|refusal| match refusal {
        Refusal::Wrong(errors) => Exit::Wrong(errors),
        Refusal::Failed(error) => Exit::failed(error),
    })?;

    on_interrupt(server.stopper())?;
    let watching = if watch { "saved models are refreshed" } else { "files are not watched" };
    output::result(&format!("{BOLD}Target{BOLD:#} {target} {DIM}({dialect}){DIM:#}"));
    output::result(&format!(
        "{BOLD}Serving{BOLD:#} http://{} {DIM}({watching}; Ctrl-C stops){DIM:#}",
        server.address()
    ));
    server.run().map_err(Exit::failed)
}

struct Files {
    common: Common,
    overrides: OverrideArgs,
    /// As at the start.
    first: Context,
}

impl Workspace for Files {
    fn folder(&self) -> &Path {
        &self.first.settings.folder
    }

    fn load(&self) -> Result<Project, Vec<Diagnostic>> {
        let context = Context::new(&self.common, &self.overrides).map_err(|exit| match exit {
            Exit::Failed(errors) | Exit::Wrong(errors) => errors,
            Exit::Cancelled => Vec::new(),
        })?;
        let project = context.read_project();
        Ok(Project {
            folder: context.settings.folder.clone(),
            graph: project.graph,
            warnings: project.warnings,
            secrets: project.secrets,
            target: context.settings.target.clone(),
            target_name: context.target.clone(),
            environment: context.settings.environment.clone(),
            jobs: context.jobs(),
            options: Box::new(move |access, schemas, cancellation, observer| dripstone_refresh::Options {
                cancellation,
                ..context.options(access, schemas, None, observer)
            }),
        })
    }

    fn echo(&self, event: Event) {
        if !matches!(event, Event::Started(_) | Event::Progress { .. }) {
            Progress::quiet(&self.first).observe(event);
        }
    }
}

//! The project as a whole.

use std::time::Instant;

use axum::Json;
use dripstone_model::Dialect;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, App, LONGEST_HOLD, Params, Refused, blocking};
use crate::json;

pub async fn project(service: App) -> Answer {
    blocking(move || {
        let (snapshot, revision) = {
            let board = service.board();
            (board.snapshot.clone(), board.project_revision)
        };
        let (project, graph) = (&snapshot.project, &snapshot.project.graph);
        Ok(json!({
            "revision": revision,
            "name": project.folder.file_name().map(|name| name.to_string_lossy()),
            "target": project.target_name,
            "engine": project.target.dialect().to_string(),
            "environment": project.environment,
            "metered": project.target.dialect() == Dialect::BigQuery,
            "watching": service.is_watching,
            "errors": json::diagnostics(graph.errors(), &project.secrets),
            "warnings": json::diagnostics(&project.warnings, &project.secrets),
            "models": (0..graph.models().len()).map(|index| json::model(graph, index)).collect::<Value>(),
        }))
    })
    .await
}

#[derive(Deserialize)]
pub struct Around {
    around: Option<String>,
}

pub async fn layout(service: App, params: Params<Around>) -> Answer {
    let (snapshot, around) = (service.snapshot(), params?.0.around);
    let around = around.map(|name| snapshot.find(&name)).transpose().map_err(Refused::not_found)?;
    blocking(move || Ok(snapshot.layout(around))).await
}

#[derive(Deserialize)]
pub struct Since {
    #[serde(default)]
    after: u64,
    #[serde(default)]
    wait: bool,
}

pub async fn state(service: App, params: Params<Since>) -> Answer {
    let Since { after, wait } = params?.0;
    service.board().seen_at = Some(Instant::now());
    if wait {
        _ = tokio::time::timeout(LONGEST_HOLD, service.revisions().wait_for(|revision| *revision != after)).await;
    }
    blocking(move || Ok(service.board().news(after))).await
}

pub async fn reload(service: App) -> Result<Json<Value>, Refused> {
    let reloader = service.clone();
    _ = blocking(move || {
        reloader.reload();
        Ok(Value::Null)
    })
    .await?;
    project(service).await
}

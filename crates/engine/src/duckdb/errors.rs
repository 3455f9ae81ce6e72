use crate::{Error, ErrorKind};

/// Reads a message, which is JSON once a connection has asked for that.
pub(super) fn classify(whole: &str) -> Error {
    let details: serde_json::Value =
        whole.find("{\"").and_then(|start| serde_json::from_str(&whole[start..]).ok()).unwrap_or_default();
    let message = details["exception_message"].as_str().unwrap_or(whole);
    let kind = match details["exception_type"].as_str().unwrap_or_default() {
        _ if message.to_lowercase().contains("write-write conflict") || message.starts_with("Conflict on") => {
            ErrorKind::Conflict
        }
        "Parser" | "Binder" | "Catalog" => ErrorKind::Statement,
        "Conversion" | "Out of Range" => ErrorKind::Data,
        "INTERRUPT" => ErrorKind::Cancelled,
        _ => ErrorKind::Other,
    };
    let position = details["position"].as_str().and_then(|position| position.parse().ok());
    Error { position, ..Error::new(kind, message.trim()) }
}

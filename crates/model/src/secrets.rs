/// Values that a project may paste into SQL but that must reach no output and no state.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Hiding anything shorter would garble messages, and give the secret away by where it went missing.
    const SHORTEST: usize = 4;

    pub fn add(&mut self, secret: &str) {
        if secret.len() >= Self::SHORTEST {
            // As it is, and as a string of SQL, Python or JSON shows it.
            let escaped = secret.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
            self.0.extend([secret.replace('\'', "''"), secret.to_owned()]);
            self.0.extend([escaped.replace('\'', "\\'"), escaped.replace('"', "\\\""), escaped]);
            self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
            self.0.dedup();
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

//! What counts as an edit, for a caller that watches files.

use dripstone_model::{ChangeMode, Dialect, Graph, Kind, Model};

use crate::plan::reading;

/// Text that changes exactly when the model is edited. A broken model has none.
pub fn definition_of(model: &Model, dialect: Dialect) -> Option<String> {
    let digests = model.errors.is_empty().then(|| reading::digests(model, dialect).ok());
    Some(digests??.definition)
}

/// The `edited` models, those for which an edit upstream counts as their own, and the assertions of both.
pub fn reached_by_edits(graph: &Graph, edited: &[usize]) -> Vec<usize> {
    let models = graph.models();
    let (mut chosen, mut downstream) = (vec![false; models.len()], vec![false; models.len()]);
    edited.iter().for_each(|&index| chosen[index] = true);
    for (index, model) in models.iter().enumerate() {
        let parents = graph.parents(index);
        downstream[index] = parents.iter().any(|&parent| chosen[parent] || downstream[parent]);
        chosen[index] |= match &model.kind {
            Kind::Assertion { parent: Some(owner) } => {
                parents.iter().any(|&it| chosen[it] && models[it].table == *owner)
            }
            _ => downstream[index] && (model.auto || model.format.change_mode() == ChangeMode::Reset),
        };
    }
    (0..models.len()).filter(|&index| chosen[index]).collect()
}

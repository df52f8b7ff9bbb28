use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that could not be learnt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Unknown {
    pub what: String,
    pub why: String,
}

impl Unknown {
    pub(crate) fn new(what: impl ToString, why: impl ToString) -> Self {
        Self {
            what: what.to_string(),
            why: why.to_string(),
        }
    }
}

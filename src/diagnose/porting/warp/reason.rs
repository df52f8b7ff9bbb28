//! Tells the user why a warp function was left, and what to write.

use crate::diagnose::porting::ports::Left;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Jump,
    Goto,
    Switch,
    Operator,
    Lambda,
    Unreadable,
    NoPlaceForVote,
    UnknownCallers,
    NoPlaceForParameter,
    SeparateWait,
    Overloaded,
}

const VOTE: &str = "Use the _sync form, such as __shfl_sync, with a mask of the lanes that reach \
    the call. To get that mask, write `unsigned mask = __ballot_sync(0xffffffff, condition);` \
    where all lanes still run together";
const PARAMETER: &str = "Use the _sync form, such as __shfl_sync, and have each caller pass the \
    mask. A caller that all lanes reach passes 0xffffffff. A caller in a branch passes \
    `__ballot_sync(0xffffffff, condition)`, taken before that branch";

impl Reason {
    /// `place` is the file and line of the code that hides the mask.
    pub(super) fn explained(self, place: &str) -> Left {
        let why = match self {
            Self::Jump => format!("only some lanes may jump out of the statement at {place}"),
            Self::Goto => format!("cudoctor does not follow the goto or label at {place}"),
            Self::Switch => format!("the lanes may take different cases of the switch at {place}"),
            Self::Operator => {
                format!("the ?:, && or || at {place} may skip the call for some lanes")
            }
            Self::Lambda => format!("cudoctor cannot tell which lanes run the lambda at {place}"),
            Self::Unreadable => format!("cudoctor cannot follow the code at {place}"),
            Self::NoPlaceForVote => format!(
                "the branch at {place} may depend on the thread, and cudoctor cannot put a vote before it"
            ),
            Self::SeparateWait => format!(
                "the code at {place} runs a __noinline__ function with an atomic swap, after which nvcc can lose track of the lanes"
            ),
            Self::Overloaded => format!("the project has a function of the same name at {place}"),
            Self::UnknownCallers => {
                format!("cudoctor cannot tell which lanes call the function named at {place}")
            }
            Self::NoPlaceForParameter => format!(
                "only some lanes may reach the call, and cudoctor cannot pass a mask through the function or macro at {place}"
            ),
        };
        let advice = match self {
            Self::Lambda | Self::UnknownCallers | Self::NoPlaceForParameter => PARAMETER,
            Self::SeparateWait => {
                "Remove __noinline__ from the function that uses atomicCAS or atomicExch, and run `cudoctor fix` again"
            }
            Self::Overloaded => {
                "Give the project's function a name of its own, or delete it if CUDA now takes its type, and run `cudoctor fix` again"
            }
            _ => VOTE,
        };
        Left::because(why).advising(advice)
    }
}

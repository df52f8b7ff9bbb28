//! Describes how a value differs between the lanes of a warp that compute it together.

const WARP: i64 = 32;

/// A later variant says less than an earlier one, except that `Consecutive` stands apart.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Value {
    /// Nothing has been assigned yet.
    #[default]
    Unset,
    Constant(i64),
    /// All lanes have the same multiple of 32, and it is not negative.
    Multiple,
    /// All lanes have the same integer, and it is not negative.
    Natural,
    /// All lanes have the same value.
    Uniform,
    /// Each lane has a `Multiple` plus its own number, so dividing by 32 gives all the same result.
    Consecutive,
    /// The lanes may have different values.
    Varying,
}

use Value::*;

impl Value {
    pub(super) const WARP_SIZE: Self = Constant(WARP);

    pub(super) fn differs(self) -> bool {
        matches!(self, Consecutive | Varying)
    }

    pub(super) fn is_multiple(self) -> bool {
        matches!(self, Multiple) || matches!(self, Constant(n) if n >= 0 && n % WARP == 0)
    }

    pub(super) fn is_natural(self) -> bool {
        matches!(self, Multiple | Natural | Constant(0..))
    }

    /// Forgets everything except whether the lanes agree.
    pub(super) fn blurred(self) -> Self {
        match self {
            Unset => Unset,
            Consecutive | Varying => Varying,
            _ => Uniform,
        }
    }

    /// Describes any result that depends on both values and on nothing else.
    pub(super) fn mixed(self, other: Self) -> Self {
        self.blurred().or(other.blurred())
    }

    /// Describes a value that is one or the other, where all lanes make the same choice.
    pub(super) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Unset, only) | (only, Unset) => only,
            _ if self == other => self,
            _ if self.differs() || other.differs() => Varying,
            _ if self.is_multiple() && other.is_multiple() => Multiple,
            _ if self.is_natural() && other.is_natural() => Natural,
            _ => Uniform,
        }
    }

    /// Describes the result of a binary operator.
    pub(super) fn apply(self, operator: &str, right: Self) -> Self {
        match (self, right) {
            (Varying, _) | (_, Varying) => Varying,
            (Unset, _) | (_, Unset) => Unset,
            (Consecutive, _) => of_consecutive(operator, right),
            (_, Consecutive) => of_consecutive(mirrored(operator), self),
            (Constant(a), Constant(b)) => folded(a, operator, b).map_or(Uniform, Constant),
            _ if !self.is_natural() || !right.is_natural() => Uniform,
            _ => match operator {
                "+" if self.is_multiple() && right.is_multiple() => Multiple,
                "*" if self.is_multiple() || right.is_multiple() => Multiple,
                "+" | "*" | "/" | "%" | ">>" | "&" => Natural,
                _ => Uniform,
            },
        }
    }
}

/// Returns the operator that gives the same result when its operands change places.
fn mirrored(operator: &str) -> &'static str {
    match operator {
        "+" => "+",
        "<" => ">",
        ">" => "<",
        "<=" => ">=",
        ">=" => "<=",
        _ => "",
    }
}

fn of_consecutive(operator: &str, right: Value) -> Value {
    match (operator, right) {
        ("+", _) if right.is_multiple() => Consecutive,
        ("/", _) if right.is_multiple() => Natural,
        (">>", Constant(5..)) => Natural,
        ("<" | ">=", _) if right.is_multiple() => Uniform,
        ("<=" | ">", Constant(last)) if last % WARP == WARP - 1 => Uniform,
        _ => Varying,
    }
}

/// Computes with small numbers only, for which every integer type gives the same result.
fn folded(a: i64, operator: &str, b: i64) -> Option<i64> {
    let result = match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        "<<" if (0..31).contains(&b) => a.checked_mul(1 << b),
        ">>" if (0..31).contains(&b) => Some(a >> b),
        _ => None,
    };
    result.filter(|result| (0..=i32::MAX.into()).contains(result))
}

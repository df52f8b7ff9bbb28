//! The statements and expressions of a function. A plain number in them is the index of a token.

use super::tokens::Tokens;

/// What a declaration says about a variable's type.
#[derive(Clone, Copy, Default)]
pub(crate) struct Type {
    /// The type is an integer of at least 32 bits, or `auto`.
    pub is_integer: bool,
    /// The type is one of the language's own, so it has no constructor.
    pub is_built_in: bool,
    /// For a pointer, this describes what it points to.
    pub is_const: bool,
    pub is_pointer: bool,
    pub is_reference: bool,
    pub is_array: bool,
    pub is_shared: bool,
    pub is_volatile: bool,
}

/// A variable or a parameter.
pub(crate) struct Variable {
    pub name: usize,
    pub kind: Type,
    /// These tokens name the type.
    pub specifiers: Tokens,
    /// Arguments in parentheses or braces are given as a list.
    pub initial: Option<Expression>,
}

pub(crate) struct Expression {
    pub tokens: Tokens,
    pub form: Form,
}

pub(crate) enum Form {
    /// A literal or a `sizeof` has a value here only if it is a plain integer.
    Literal(Option<i64>),
    /// Of a qualified name, this is the last part.
    Name(usize),
    /// This is `object.member` or `object->member`.
    Member(Box<Expression>, usize),
    Index(Box<Expression>, Box<Expression>),
    Call {
        callee: Box<Expression>,
        opening: usize,
        arguments: Vec<Expression>,
    },
    Cast(Type, Box<Expression>),
    /// The operator may also be a `++` or `--` that follows its operand.
    Unary(usize, Box<Expression>),
    Binary(Box<Expression>, usize, Box<Expression>),
    Assignment(Box<Expression>, usize, Box<Expression>),
    /// This is `condition ? first : second`.
    Choice(Box<[Expression; 3]>),
    List(Vec<Expression>),
    /// A lambda has its captures and parameters, and then its body.
    Lambda(Tokens, Box<Statement>),
}

pub(crate) struct Statement {
    pub tokens: Tokens,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Empty,
    Block(Vec<Statement>),
    Expression(Expression),
    Declaration(Vec<Variable>),
    If(Box<If>),
    Loop(Box<Loop>),
    Switch(Expression, Vec<Statement>),
    /// A `case` or `default` label stands alone, as if it were a statement.
    Case,
    /// This is a `goto`, or a label for one.
    Goto,
    Break,
    Continue,
    Return(Option<Expression>),
    /// The parser could not read this statement. Inline assembly is one such.
    Unreadable,
}

pub(crate) struct If {
    pub condition: Expression,
    pub is_constexpr: bool,
    pub then: Statement,
    pub otherwise: Option<Statement>,
}

pub(crate) struct Loop {
    pub start: Option<Statement>,
    pub condition: Option<Expression>,
    pub step: Option<Expression>,
    pub body: Statement,
}

impl Type {
    /// Tells whether nothing can change a variable of this type.
    pub(crate) fn is_fixed(self) -> bool {
        self.is_const && !self.is_pointer
    }

    /// Tells whether a function can change its caller's data through a parameter of this type.
    pub(crate) fn is_output(self) -> bool {
        (self.is_reference && !self.is_fixed())
            || ((self.is_pointer || self.is_array) && !self.is_const)
    }
}

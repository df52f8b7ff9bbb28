//! Follows the lanes through blocks, branches and jumps.

use super::Walker;
use crate::diagnose::porting::cxx::{Expression, If, Kind, Role, Statement, Tokens};
use crate::diagnose::porting::warp::mask::{Branch, Mask, Spot};
use crate::diagnose::porting::warp::reason::Reason;
use crate::diagnose::porting::warp::value::Value;

/// The kinds of jump that lead out of a statement.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Jumps {
    pub breaks: bool,
    pub continues: bool,
    /// A `return` from a kernel is no such jump, since nothing waits for a thread that has ended.
    pub returns: bool,
    pub has_goto: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flow {
    pub all: Jumps,
    /// Only some of the lanes may take these jumps, and no loop's mask accounts for them.
    pub partial: Jumps,
    pub ends_thread: bool,
}

impl Jumps {
    pub(super) fn any(self) -> bool {
        self != Self::default()
    }

    fn with(self, other: Self) -> Self {
        Self {
            breaks: self.breaks || other.breaks,
            continues: self.continues || other.continues,
            returns: self.returns || other.returns,
            has_goto: self.has_goto || other.has_goto,
        }
    }
}

impl Flow {
    fn of(set: impl FnOnce(&mut Jumps)) -> Self {
        let mut flow = Self::default();
        set(&mut flow.all);
        flow
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            all: self.all.with(other.all),
            partial: self.partial.with(other.partial),
            ends_thread: self.ends_thread || other.ends_thread,
        }
    }

    /// Describes the same jumps where only some lanes can take them.
    pub(super) fn parted(self) -> Self {
        Self {
            partial: self.all,
            ..self
        }
    }
}

impl Walker<'_, '_> {
    /// Walks a statement, and leaves `self.mask` as the lanes that go on to the next one.
    pub(super) fn statement(&mut self, statement: &Statement, is_in_block: bool) -> Flow {
        let spot = Spot {
            tokens: statement.tokens.clone(),
            is_in_block,
        };
        self.spot = Some(spot.clone());
        match &statement.kind {
            Kind::Empty => {}
            Kind::Expression(expression) => drop(self.value(expression)),
            Kind::Declaration(variables) => {
                // Braces around a declaration would hide it from the code that follows.
                self.spot = is_in_block.then_some(spot);
                variables.iter().for_each(|it| self.declare(it));
            }
            Kind::Block(statements) => {
                return self.enclosed(&spot, |it| it.block(statements, spot.tokens.end - 1));
            }
            Kind::If(branch) => return self.if_statement(branch, spot),
            Kind::Loop(repeated) => {
                return self.enclosed(&spot, |it| it.repetition(repeated, &spot));
            }
            Kind::Switch(subject, body) => {
                return self.enclosed(&spot, |it| it.switch(subject, body));
            }
            Kind::Break => return Flow::of(|it| it.breaks = true),
            Kind::Continue => return Flow::of(|it| it.continues = true),
            Kind::Return(result) => return self.return_statement(result.as_ref()),
            // A `case` that is not directly in its `switch` leads into the middle of a statement.
            Kind::Goto | Kind::Case => return self.goto(spot.tokens.start),
            Kind::Unreadable => return self.unreadable(spot.tokens),
        }
        Flow::default()
    }

    /// Walks a statement that has its own scope. The lanes rejoin after it, unless some jump out.
    fn enclosed(&mut self, spot: &Spot, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outside = (self.mask, self.region);
        let flow = self.scoped(walk);
        self.rejoin(outside, flow, spot.tokens.start);
        flow
    }

    fn rejoin(&mut self, outside: (Mask, usize), flow: Flow, token: usize) {
        match self.mask {
            _ if !flow.partial.any() => (self.mask, self.region) = outside,
            Mask::Unknown(..) => self.enter_new_region(),
            _ if flow.partial.has_goto => self.lose_track(Reason::Goto, token),
            _ => self.lose_track(Reason::Jump, token),
        }
    }

    fn block(&mut self, statements: &[Statement], end: usize) -> Flow {
        let outer_end = std::mem::replace(&mut self.end_of_block, end);
        let mut flow = Flow::default();
        for statement in statements {
            flow = followed_by(flow, self.statement(statement, true));
        }
        self.end_of_block = outer_end;
        flow
    }

    fn goto(&mut self, token: usize) -> Flow {
        self.lose_track(Reason::Goto, token);
        Flow::of(|it| (it.has_goto, it.returns) = (true, true)).parted()
    }

    fn return_statement(&mut self, result: Option<&Expression>) -> Flow {
        let value = result.map_or(Value::Varying, |it| self.value(it));
        self.add_result(value);
        match self.function.role {
            Role::Kernel => Flow {
                ends_thread: true,
                ..Flow::default()
            },
            _ => Flow::of(|it| it.returns = true),
        }
    }

    fn unreadable(&mut self, tokens: Tokens) -> Flow {
        self.spoil(tokens.clone());
        let mut flow = Flow::default();
        for word in self.program.texts(tokens.clone()) {
            flow.all.breaks |= word == "break";
            flow.all.continues |= word == "continue";
            flow.all.returns |= word == "return" && self.function.role != Role::Kernel;
            flow.all.has_goto |= matches!(word, "goto" | "case");
        }
        if flow.all.any() {
            self.lose_track(Reason::Unreadable, tokens.start);
        }
        flow.parted()
    }

    fn if_statement(&mut self, branch: &If, spot: Spot) -> Flow {
        let differs = self.value(&branch.condition).differs() && !branch.is_constexpr;
        if differs {
            return self.parting(branch, spot);
        }
        let outside = (self.mask, self.region);
        let mut flow = Flow::default();
        for arm in [&branch.then].into_iter().chain(&branch.otherwise) {
            (self.mask, self.region) = outside;
            flow = flow.with(self.scoped(|it| it.statement(arm, false)));
        }
        self.rejoin(outside, flow, spot.tokens.start);
        flow
    }

    /// Walks an `if` on whose condition the lanes may disagree.
    fn parting(&mut self, branch: &If, spot: Spot) -> Flow {
        let (index, barriers) = (self.trace.branches.len(), self.barriers_seen);
        self.trace.branches.push(Branch {
            outer: self.mask,
            spot: spot.clone(),
            condition: self.condition(&branch.condition),
            is_exit: false,
        });
        let then = self.arm(Mask::Taken(index), Some(&branch.then));
        let always_jumps = then.all.any() && self.ends_in_jump(&branch.then, spot.tokens.start);
        if always_jumps && self.leave_loop_at(index, then.all) {
            let otherwise = self.arm(self.mask, branch.otherwise.as_ref());
            self.rejoin((self.mask, self.region), otherwise, spot.tokens.start);
            return otherwise.with(Flow {
                partial: Jumps::default(),
                ..then
            });
        }
        let otherwise = self.arm(Mask::Skipped(index), branch.otherwise.as_ref());
        let mut flow = then.with(otherwise);
        // A thread that waits at a barrier on its way out of the kernel has not ended yet.
        let lingers = flow.ends_thread && self.barriers_seen > barriers;
        flow.all.returns |= lingers;
        if always_jumps
            && !then.all.has_goto
            && !otherwise.all.any()
            && !lingers
            && self.opens_rest_of_block(&spot)
        {
            self.go_on_without(index, then.all);
        } else if flow.all.has_goto {
            self.lose_track(Reason::Goto, spot.tokens.start);
        } else if flow.all.any() {
            self.lose_track(Reason::Jump, spot.tokens.start);
        }
        flow.parted()
    }

    fn arm(&mut self, mask: Mask, arm: Option<&Statement>) -> Flow {
        arm.map_or(Flow::default(), |arm| {
            self.apart(mask, |walker| walker.scoped(|it| it.statement(arm, false)))
        })
    }

    fn go_on_without(&mut self, branch: usize, jumps: Jumps) {
        self.mask = Mask::Skipped(branch);
        // Lanes that have returned never read this function's variables again.
        if jumps.breaks || jumps.continues {
            self.enter_new_region();
        }
    }

    /// Tells whether a variable that is declared before a statement is seen by all that follows it.
    fn opens_rest_of_block(&self, spot: &Spot) -> bool {
        let section = |token: usize| self.program.tokens[token].section;
        spot.is_in_block && section(self.end_of_block) == section(spot.tokens.start)
    }

    /// Tells whether a statement ends in a jump that no `#if` separates from the token `keyword`.
    fn ends_in_jump(&self, statement: &Statement, keyword: usize) -> bool {
        let tokens = &self.program.tokens;
        match &statement.kind {
            Kind::Block(all) => all.last().is_some_and(|it| self.ends_in_jump(it, keyword)),
            Kind::Return(_) if self.function.role == Role::Kernel => false,
            Kind::Break | Kind::Continue | Kind::Return(_) => {
                tokens[statement.tokens.start].section == tokens[keyword].section
            }
            _ => false,
        }
    }

    fn switch(&mut self, subject: &Expression, body: &[Statement]) -> Flow {
        let differs = self.value(subject).differs();
        if differs {
            self.lose_track(Reason::Switch, subject.tokens.start);
        }
        let (outer_loop, barriers) = (self.innermost_loop.take(), self.barriers_seen);
        let mut flow = Flow::default();
        for statement in body.iter().filter(|it| !matches!(it.kind, Kind::Case)) {
            // A jump to a later case must not pass a declaration, so each vote needs braces.
            flow = followed_by(flow, self.statement(statement, false));
        }
        self.innermost_loop = outer_loop;
        flow.all.returns |= differs && flow.ends_thread && self.barriers_seen > barriers;
        (flow.all.breaks, flow.partial.breaks) = (false, false);
        if differs { flow.parted() } else { flow }
    }
}

/// Once some lanes have jumped away, a later jump is taken by only the others.
fn followed_by(earlier: Flow, later: Flow) -> Flow {
    earlier.with(if earlier.partial.any() {
        later.parted()
    } else {
        later
    })
}

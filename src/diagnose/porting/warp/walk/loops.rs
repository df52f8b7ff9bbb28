//! Follows the lanes through loops, which they may leave at different times.

use super::statements::{Flow, Jumps};
use super::variables::Local;
use super::{Slot, Walker};
use crate::diagnose::porting::cxx::{Kind, Loop, Statement};
use crate::diagnose::porting::warp::mask::{Mask, Repetition, Spot};
use crate::diagnose::porting::warp::reason::Reason;
use crate::diagnose::porting::warp::value::Value;

impl Walker<'_, '_> {
    pub(super) fn repetition(&mut self, repeated: &Loop, spot: &Spot) -> Flow {
        let rounds = Slot::Rounds(spot.tokens.start);
        // The lanes that are still in the loop are all in the same round, and agree on its counter.
        // They disagree with the others on what the loop has stored in variables from outside it.
        if self.facts.value(rounds).differs() {
            self.enter_new_region();
        }
        let counter = repeated.start.as_ref().and_then(|it| self.start(it));
        let index = self.trace.loops.len();
        self.trace.loops.push(Repetition {
            outer: self.mask,
            spot: spot.clone(),
            condition: None,
            exits: Vec::new(),
            lost: None,
        });
        let barriers = self.barriers_seen;
        let mut flow = self.rounds(repeated, index);
        if let Some((outer, inner)) = counter {
            self.assign_local(outer, self.facts.value(Slot::Variable(inner)));
        }
        if self.trace.loops[index].thins_out() {
            self.facts.add(rounds, Value::Varying);
            flow.all.returns |= flow.ends_thread && self.barriers_seen > barriers;
            flow = flow.parted();
        }
        for jumps in [&mut flow.all, &mut flow.partial] {
            (jumps.breaks, jumps.continues) = (false, false);
        }
        flow
    }

    /// Walks the first part of a `for`. It returns the variable that stands in for an outer counter.
    fn start(&mut self, start: &Statement) -> Option<(Local, usize)> {
        self.spot = None;
        match &start.kind {
            Kind::Declaration(variables) => variables.iter().for_each(|it| self.declare(it)),
            Kind::Expression(expression) => {
                let counter = self.declare_counter(expression);
                if counter.is_some() {
                    return counter;
                }
                self.value(expression);
            }
            _ => self.spoil(start.tokens.clone()),
        }
        None
    }

    fn rounds(&mut self, repeated: &Loop, index: usize) -> Flow {
        let inside = (Mask::Looping(index), self.region);
        self.mask = inside.0;
        let outer_loop = self.innermost_loop.replace(index);
        let flow = self.scoped(|it| it.statement(&repeated.body, false));
        self.innermost_loop = outer_loop;
        let Jumps {
            breaks,
            returns,
            has_goto,
            ..
        } = flow.partial;
        if breaks || returns || has_goto {
            self.trace.loops[index].lost = Some(match self.mask {
                Mask::Unknown(..) => self.mask,
                _ => Mask::Unknown(Reason::Jump, repeated.body.tokens.start),
            });
        }
        // The lanes that took a `continue` rejoin the others here.
        (self.mask, self.region) = inside;
        self.spot = None;
        if let Some(step) = &repeated.step {
            self.value(step);
        }
        if let Some(condition) = &repeated.condition
            && self.value(condition).differs()
        {
            self.trace.loops[index].condition = Some(self.condition(condition));
        }
        flow
    }

    /// Notes that the lanes which take a branch leave the loop, if all of the loop's lanes reach it.
    pub(super) fn leave_loop_at(&mut self, branch: usize, jumps: Jumps) -> bool {
        let innermost = self
            .innermost_loop
            .filter(|&it| self.mask == Mask::Looping(it));
        let Some(index) = innermost.filter(|_| !jumps.continues && !jumps.has_goto) else {
            return false;
        };
        self.trace.loops[index].exits.push(branch);
        self.trace.branches[branch].is_exit = true;
        true
    }
}

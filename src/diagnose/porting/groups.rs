//! Sorts numbered items into groups, given pairs of items that belong together.

/// Each item points to another of its group, and the group's leader points to itself.
pub(super) struct Groups(Vec<usize>);

impl Groups {
    pub(super) fn of_one_each(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub(super) fn unite(&mut self, one: usize, other: usize) {
        let (one, other) = (self.leader(one), self.leader(other));
        self.0[one.max(other)] = one.min(other);
    }

    /// Returns the lowest item of an item's group.
    pub(super) fn leader(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }
}

pub(super) mod calls;
pub(super) mod libraries;

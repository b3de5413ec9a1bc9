//! What a record tells the module to do.

pub(crate) struct Order<'a> {
    pub(crate) row: u32,
    pub(crate) verb: &'a str,
    pub(crate) argument: &'a str,
}

impl Order<'_> {
    pub(crate) fn number(&self) -> usize {
        self.argument.parse().expect("the order needs a number")
    }
}

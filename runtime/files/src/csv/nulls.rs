//! The ways in which people write that a cell has no value.

/// Databases write these, and nobody means them as text.
const CERTAIN: [&str; 3] = ["", "NULL", "\\N"];

/// Each may also be real text: `NA` is North America, and `Null` a surname. Letter case counts, for
/// `Na` is sodium even among numbers.
const DOUBTFUL: &[&str] = &[
    "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "Null", "NaN", "nan", "NAN", "-", "--", "---",
    "\u{2013}", "\u{2014}",
];

/// Holds the spellings that the user added, which count wherever they stand.
pub(super) struct Nulls(pub(super) Vec<String>);

/// What decides about a cell, beside its text.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub(super) is_quoted: bool,
    /// Its column holds numbers or times.
    pub(super) is_among_values: bool,
    /// The file quotes every cell, so it has no other way to leave one empty.
    pub(super) quotes_all: bool,
}

impl Nulls {
    /// Whether it could be null, and so says nothing about what its column holds.
    pub(super) fn contains(&self, cell: &str) -> bool {
        CERTAIN.contains(&cell) || Nulls::is_doubtful(cell) || self.is_given(cell)
    }

    pub(super) fn is_doubtful(cell: &str) -> bool {
        cell.len() <= 4 && DOUBTFUL.contains(&cell)
    }

    fn is_given(&self, cell: &str) -> bool {
        self.0.iter().any(|null| null.trim() == cell)
    }

    pub(super) fn is_null(&self, cell: &str, setting: Setting) -> bool {
        self.is_given(cell.trim())
            || match setting.is_quoted {
                true => cell.is_empty() && (setting.is_among_values || setting.quotes_all),
                false => {
                    CERTAIN.contains(&cell) || (setting.is_among_values && Nulls::is_doubtful(cell))
                }
            }
    }
}

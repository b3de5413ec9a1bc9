use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
pub struct Masking {
    field: String,
    /// How many characters at the end stay readable.
    #[serde(default)]
    keep: usize,
}

pub fn mask(mut document: Value, masking: Params<Masking>) -> Value {
    if let Some(field) = document.get_mut(&masking.field).filter(|field| !field.is_null()) {
        let text = field.as_str().map_or_else(|| field.to_string(), String::from);
        let length = text.chars().count();
        // A short value would otherwise be shown whole.
        let hidden = if length > masking.keep { length - masking.keep } else { length };
        *field = ("*".repeat(hidden) + &text.chars().skip(hidden).collect::<String>()).into();
    }
    document
}

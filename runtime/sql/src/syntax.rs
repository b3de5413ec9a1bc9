//! From a clause's text to its syntax tree.

use std::any::TypeId;

use brooklet_record::limits::{SQL_BYTES, SQL_NESTING};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::value::Interval;

/// What is wrong with a clause, and where in its text. Both count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: u32,
    pub column: u32,
    pub message: String,
}

impl Mistake {
    pub(crate) fn at(place: Location, message: impl Into<String>) -> Mistake {
        let [line, column] = [place.line, place.column].map(|number| number.max(1) as u32);
        Mistake { line, column, message: message.into() }
    }
}

/// The library's dialect for DuckDB binds `||`, `^` and comparisons otherwise than DuckDB does.
#[derive(Debug)]
struct DuckDb;

macro_rules! supports {
    ($($feature:ident),*) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for DuckDb {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    supports!(
        supports_filter_during_aggregation,
        supports_dictionary_syntax,
        supports_select_wildcard_exclude,
        supports_comma_separated_trim,
        supports_numeric_literal_underscores,
        supports_projection_trailing_commas,
        allow_extract_single_quotes
    );

    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        Some(Ok(match parser.peek_token_ref().token {
            Token::Caret => 45,
            Token::Mul | Token::Div | Token::DuckIntDiv | Token::Mod => 40,
            Token::StringConcat => 25,
            _ => return None,
        }))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // The parser reads what follows a sign at this level.
            Precedence::MulDivModOp => 46,
            Precedence::AtTz => 46,
            Precedence::Eq => 18,
            other => DuckDbDialect.prec_value(other),
        }
    }
}

pub(crate) fn tokens(text: &str) -> Result<Vec<TokenWithSpan>, Mistake> {
    if text.len() > SQL_BYTES.get() {
        let (bytes, flag) = (text.len(), SQL_BYTES.flag());
        let message = format!(
            "it has {bytes} bytes, past the limit of {SQL_BYTES}; split the step, or raise {flag}"
        );
        return Err(Mistake::at(Location::empty(), message));
    }
    let tokens = Tokenizer::new(&DuckDb, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Mistake::at(error.location, error.message))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    for token in &mut tokens {
        if let Token::Placeholder(name) = &token.token {
            token.token = Token::make_word(name, None);
        }
    }
    for index in 0..tokens.len() {
        if let Token::Word(word) = &tokens[index].token
            && word.keyword == Keyword::INTERVAL
            && !is_interval(&tokens[..index], &tokens[index + 1..])
        {
            tokens[index].token = Token::make_word(&word.value, Some('"'));
        }
    }
    Ok(tokens)
}

/// Whether the word `interval` between these is no field. The parser would take anything after it
/// for its length.
fn is_interval(before: &[TokenWithSpan], after: &[TokenWithSpan]) -> bool {
    let is_as = |token: &Token| matches!(token, Token::Word(word) if word.keyword == Keyword::AS);
    let is_unit = |it: &TokenWithSpan| Interval::unit(&it.token.to_string()).is_ok();
    let length = usize::from(after.first().is_some_and(|it| it.token == Token::Minus));
    match (before.last().map(|it| &it.token), after.first().map(|it| &it.token)) {
        (Some(Token::DoubleColon), _) | (_, Some(Token::SingleQuotedString(_) | Token::LParen)) => {
            true
        }
        (Some(earlier), Some(Token::RParen)) => is_as(earlier),
        (_, next) => {
            !next.is_some_and(is_as)
                && after.get(length + 1).is_some_and(is_unit)
                && next != Some(&Token::Comma)
        }
    }
}

/// The parser bounds its own recursion, but builds a chain such as `a + b + c` in a loop, and all
/// that walks the tree recurses down that. No branch has more levels than it has tokens.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<(), Mistake> {
    #[derive(Default)]
    struct Bracket {
        is_case: bool,
        own: usize,
        deepest_inside: usize,
        deepest_part: usize,
    }
    let depth = |it: &Bracket| it.deepest_part.max(it.own + it.deepest_inside);
    let (mut outer, mut current) = (Vec::<Bracket>::new(), Bracket::default());
    for TokenWithSpan { token, span } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        let is_case = keyword == Keyword::CASE;
        let closes = matches!(token, Token::RParen | Token::RBracket | Token::RBrace)
            || (keyword == Keyword::END && current.is_case);
        if is_case || matches!(token, Token::LParen | Token::LBracket | Token::LBrace) {
            current.own += 1;
            outer.push(std::mem::replace(&mut current, Bracket { is_case, ..Bracket::default() }));
        } else if closes && let Some(mut around) = outer.pop() {
            around.deepest_inside = around.deepest_inside.max(depth(&current));
            current = around;
        } else if *token == Token::Comma || (keyword == Keyword::WHEN && current.is_case) {
            (current.deepest_part, current.own, current.deepest_inside) = (depth(&current), 0, 0);
        } else {
            current.own += 1;
        }
        if depth(&current) + outer.iter().map(|it| it.own).sum::<usize>() > SQL_NESTING.get() {
            let message = format!(
                "the expression is past the limit of {SQL_NESTING} words and signs in one chain; \
                 use IN for many values, split the step, or raise {}",
                SQL_NESTING.flag()
            );
            return Err(Mistake::at(span.start, message));
        }
    }
    Ok(())
}

/// Reads the whole of `text` with `read`.
pub(crate) fn parse<T>(
    text: &str,
    read: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, Mistake> {
    let tokens = tokens(text)?;
    check_depth(&tokens)?;
    let end = tokens.last().map_or(Location::empty(), |token| token.span.end);
    let mut parser = Parser::new(&DuckDb).with_tokens_with_locations(tokens);
    let tree = read(&mut parser).map_err(|error| mistake_of(error, end))?;
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(tree),
        TokenWithSpan { token, span } => {
            let remedy = match token.to_string().to_lowercase().as_str() {
                "from" => "; the step's \"from\" names its input",
                "where" => "; give the step a \"where\" of its own",
                "group" => "; the step's \"key\" and \"window\" make the groups",
                "having" => "; put a step with \"where\" after this one",
                "except" | "replace" | "rename" => {
                    "; use EXCLUDE (…), or list a column of the field's name"
                }
                _ if matches!(&token, Token::Word(word) if word.keyword != Keyword::NoKeyword) => {
                    "; a field of that name needs double quotes"
                }
                _ => "",
            };
            let found = brooklet_record::text::quote(token.to_string().as_bytes());
            Err(Mistake::at(span.start, format!("did not expect {found} here{remedy}")))
        }
    }
}

/// The library has the place only in its message.
fn mistake_of(error: ParserError, end: Location) -> Mistake {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return Mistake::at(Location::empty(), "it nests deeper than 50 levels; split the step");
    };
    let placed = || {
        let (message, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    };
    let (message, place) = placed().unwrap_or((&message, end));
    let message = message.replace("Expected:", "expected").replace("found: EOF", "found the end");
    Mistake::at(place, message.replace("found:", "found").replace(char::is_control, " "))
}

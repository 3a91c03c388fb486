//! From SQL text to a filter.
//!
//! `sqlparser` supplies the tokens. Its own parser backtracks, in time that doubles with each level of nesting. This
//! one reads each token once:
//!
//! ```text
//! any       = all {OR all}
//! all       = negation {AND negation}
//! negation  = NOT negation | predicate
//! predicate = term [operator term | IS [NOT] NULL | [NOT] (IN list | BETWEEN term AND term | LIKE term [ESCAPE term])]
//! term      = ( any ) | sign term | value | name {. name}
//! ```

use std::fmt::Display;

use sqlparser::ast::DataType;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::expr::{Expr, Literal, Operator, shortened};
use crate::error::Setting;
use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 4096;
const UNSUPPORTED: &str = "this is not supported here. Use comparisons, IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT";
const NO_FUNCTIONS: &str = "functions and casts are not supported. Test the column itself, as with IN or LIKE";

pub(super) struct Limits {
    bytes: usize,
    /// Of parentheses, `NOT` and signs within each other.
    depth: usize,
    /// Of `AND` or `OR` in a row.
    chain: usize,
}

impl Limits {
    pub const TYPED: Self = Self { bytes: 1 << 20, depth: 50, chain: 200 };
    /// A filter's stored text spells out every parenthesis and joins chains, and must always read back.
    pub const STORED: Self = Self { bytes: usize::MAX, depth: 3 * Self::TYPED.depth, chain: usize::MAX };
}

type Lookup<'a> = &'a dyn Fn(&str) -> Result<i32>;

pub(super) fn parse(text: &str, limits: Limits, id_of: Lookup) -> Result<Expr> {
    if text.len() > limits.bytes {
        return Err(mistake(format!("the filter is over the limit of {} MiB. Shorten it", limits.bytes >> 20)));
    }
    let mut tokens = Tokenizer::new(&GenericDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| mistake(format!("the filter is not valid: {}", shortened(error))))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut parser = Parser { tokens, next: 0, depth: 0, limits, id_of };
    let whole = parser.any()?;
    if *parser.peek(0) != Token::EOF {
        return Err(parser.error(parser.next, UNSUPPORTED));
    }
    parser.condition(whole)
}

fn mistake(message: String) -> Error {
    Error::usage(message).about(Setting::Filter)
}

/// What some tokens stand for. Parentheses can hold any kind, so what follows them decides which is wanted.
#[derive(Clone)]
struct Term {
    /// The index of its first token.
    start: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Name(String),
    Boolean(bool),
    Value(Literal),
    Condition(Expr),
}

struct Parser<'a> {
    tokens: Vec<TokenWithSpan>,
    next: usize,
    depth: usize,
    limits: Limits,
    id_of: Lookup<'a>,
}

/// The grammar's rules.
impl Parser<'_> {
    fn any(&mut self) -> Result<Term> {
        self.chain(Keyword::OR, Self::all)
    }

    fn all(&mut self) -> Result<Term> {
        self.chain(Keyword::AND, Self::negation)
    }

    fn chain(&mut self, joiner: Keyword, link: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        let start = self.next;
        let mut terms = vec![link(self)?];
        while self.take_keyword(joiner) {
            if terms.len() > self.limits.chain {
                let limit = self.limits.chain;
                return Err(mistake(format!(
                    "the filter has more than {limit} AND or OR in a row. Use IN for a list of values"
                )));
            }
            terms.push(link(self)?);
        }
        if terms.len() == 1 {
            return Ok(terms.remove(0));
        }
        let mut parts = Vec::new();
        for term in terms {
            match (self.condition(term)?, joiner) {
                (Expr::All(inner), Keyword::AND) | (Expr::Any(inner), Keyword::OR) => parts.extend(inner),
                (other, _) => parts.push(other),
            }
        }
        let joined = if joiner == Keyword::AND { Expr::All(parts) } else { Expr::Any(parts) };
        Ok(Term { start, kind: Kind::Condition(joined) })
    }

    fn negation(&mut self) -> Result<Term> {
        let start = self.next;
        if !self.take_keyword(Keyword::NOT) {
            return self.predicate();
        }
        let inner = self.nested(Self::negation)?;
        Ok(Term { start, kind: Kind::Condition(Expr::Not(Box::new(self.condition(inner)?))) })
    }

    fn predicate(&mut self) -> Result<Term> {
        let left = self.term()?;
        let start = left.start;
        if let Some(operator) = operator(self.peek(0)) {
            self.next += 1;
            let right = self.term()?;
            return Ok(Term { start, kind: Kind::Condition(self.compare(left, operator, right)?) });
        }
        let has_is = self.take_keyword(Keyword::IS);
        let is_negated = self.take_keyword(Keyword::NOT);
        let test = if (has_is || is_negated) && self.take_keyword(Keyword::NULL) {
            Expr::IsNull(self.column(left)?)
        } else if has_is {
            return Err(self.error(self.next, "NULL belongs here"));
        } else if self.take_keyword(Keyword::IN) {
            Expr::In(self.column(left)?, self.list()?)
        } else if self.take_keyword(Keyword::BETWEEN) {
            self.between(left)?
        } else if self.take_keyword(Keyword::LIKE) {
            self.like(left)?
        } else if is_negated {
            return Err(self.error(self.next, UNSUPPORTED));
        } else {
            return Ok(left);
        };
        let is_constant = matches!(test, Expr::Constant(_));
        let test = if is_negated && !is_constant { Expr::Not(Box::new(test)) } else { test };
        Ok(Term { start, kind: Kind::Condition(test) })
    }

    fn list(&mut self) -> Result<Vec<Literal>> {
        self.expect(&Token::LParen)?;
        let mut values = Vec::new();
        loop {
            let term = self.term()?;
            values.push(self.literal(term)?);
            if !self.take(&Token::Comma) {
                return self.expect(&Token::RParen).map(|()| values);
            }
        }
    }

    fn between(&mut self, left: Term) -> Result<Expr> {
        let low = self.term()?;
        if !self.take_keyword(Keyword::AND) {
            return Err(self.error(self.next, "AND belongs here"));
        }
        let high = self.term()?;
        let at_least = self.compare(left.clone(), Operator::AtLeast, low)?;
        Ok(Expr::All(vec![at_least, self.compare(left, Operator::AtMost, high)?]))
    }

    fn like(&mut self, left: Term) -> Result<Expr> {
        let pattern = self.term()?;
        let mut escape = None;
        if self.take_keyword(Keyword::ESCAPE) {
            let text = match self.peek(0) {
                Token::SingleQuotedString(text) => text,
                Token::Word(word) if word.quote_style.is_some() => &word.value,
                _ => return Err(self.error(self.next, "ESCAPE needs a character in single quotes")),
            };
            escape = text.chars().next();
            self.next += 1;
        }
        let start = pattern.start;
        match self.literal(pattern)? {
            Literal::Text(pattern) => Ok(Expr::Like(self.column(left)?, pattern, escape)),
            Literal::Null => Ok(Expr::Constant(None)),
            _ => Err(self.error(start, "LIKE needs a pattern in single quotes")),
        }
    }

    fn term(&mut self) -> Result<Term> {
        self.next += self.type_name_length();
        let start = self.next;
        let token = self.peek(0).clone();
        self.next += 1;
        let kind = match token {
            Token::LParen => {
                let inner = self.nested(Self::any)?;
                return self.expect(&Token::RParen).map(|()| inner);
            }
            Token::LBrace => Kind::Value(self.odbc_time()?),
            Token::Plus | Token::Minus => Kind::Value(self.signed(token == Token::Minus)?),
            Token::Number(digits, _) => Kind::Value(Literal::Number(digits)),
            Token::SingleQuotedString(text) => Kind::Value(Literal::Text(text)),
            Token::HexStringLiteral(digits) if digits.chars().all(|digit| digit.is_ascii_hexdigit()) => {
                Kind::Value(Literal::Hex(digits))
            }
            Token::Word(word) => match word.keyword {
                Keyword::NULL => Kind::Value(Literal::Null),
                Keyword::TRUE => Kind::Boolean(true),
                Keyword::FALSE => Kind::Boolean(false),
                _ if *self.peek(0) == Token::LParen => return Err(self.error(start, NO_FUNCTIONS)),
                _ => Kind::Name(self.path(word.value)?),
            },
            _ => return Err(self.error(start, "a column's name or a value belongs here")),
        };
        Ok(Term { start, kind })
    }

    fn signed(&mut self, is_minus: bool) -> Result<Literal> {
        let term = self.nested(Self::term)?;
        let start = term.start;
        match self.literal(term)? {
            Literal::Number(digits) if is_minus => {
                Ok(Literal::Number(digits.strip_prefix('-').map_or(format!("-{digits}"), String::from)))
            }
            Literal::Text(_) | Literal::Hex(_) if is_minus => Err(self.error(start, "a number belongs here")),
            same => Ok(same),
        }
    }

    /// The rest of a value such as `{d '2024-03-01'}`.
    fn odbc_time(&mut self) -> Result<Literal> {
        let is_tag = matches!(self.peek(0), Token::Word(word) if matches!(&*word.value, "d" | "t" | "ts"));
        let (true, Token::SingleQuotedString(text)) = (is_tag, self.peek(1).clone()) else {
            return Err(self.error(self.next - 1, UNSUPPORTED));
        };
        self.next += 2;
        self.expect(&Token::RBrace).map(|()| Literal::Text(text))
    }

    fn path(&mut self, mut name: String) -> Result<String> {
        while self.take(&Token::Period) {
            let part = match self.peek(0) {
                Token::Word(word) => &word.value,
                Token::SingleQuotedString(text) => text,
                _ => return Err(self.error(self.next, "a field's name belongs here")),
            };
            name.push('.');
            name.push_str(part);
            self.next += 1;
        }
        Ok(name)
    }

    /// How many tokens name a type before a value, as in `DATE '2024-03-01'`. The column's own type is what counts.
    fn type_name_length(&self) -> usize {
        use Keyword::{PRECISION, TIME, UNSIGNED, VARYING, WITH, WITHOUT, ZONE};
        let mut length = match [1, 2, 3, 4, 5].map(|ahead| self.peek(ahead)) {
            [Token::LParen, Token::Number(..), Token::RParen, ..] => 4,
            [Token::LParen, Token::Number(..), Token::Comma, Token::Number(..), Token::RParen] => 6,
            _ => 1,
        };
        length += match [0, 1, 2].map(|ahead| self.keyword(length + ahead)) {
            [WITH | WITHOUT, TIME, ZONE] => 3,
            [PRECISION | VARYING | UNSIGNED, ..] => 1,
            _ => 0,
        };
        let is_value = |token: &Token| {
            matches!(token, Token::SingleQuotedString(_) | Token::Number(..) | Token::HexStringLiteral(_))
        };
        if self.keyword(0) == Keyword::NoKeyword || !is_value(self.peek(length)) {
            return 0;
        }
        // These few tokens cannot nest, so the library may judge them.
        let name = self.tokens[self.next..self.next + length].to_vec();
        let mut judge = sqlparser::parser::Parser::new(&GenericDialect {}).with_tokens_with_locations(name);
        match judge.parse_data_type() {
            Err(_) | Ok(DataType::Custom(..) | DataType::Interval { .. }) => 0,
            Ok(_) => length,
        }
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        if self.depth == self.limits.depth {
            return Err(mistake(format!("the filter nests more than {} deep. Simplify it", self.limits.depth)));
        }
        self.depth += 1;
        let term = rule(self);
        self.depth -= 1;
        term
    }
}

/// What a term means where it stands.
impl Parser<'_> {
    fn condition(&self, term: Term) -> Result<Expr> {
        match term.kind {
            Kind::Condition(condition) => Ok(condition),
            Kind::Boolean(value) => Ok(Expr::Constant(Some(value))),
            Kind::Value(Literal::Null) => Ok(Expr::Constant(None)),
            Kind::Value(_) => Err(self.error(term.start, UNSUPPORTED)),
            Kind::Name(_) => Ok(Expr::Compare(self.column(term)?, Operator::Equal, Literal::Text("true".into()))),
        }
    }

    fn compare(&self, left: Term, operator: Operator, right: Term) -> Result<Expr> {
        Ok(match (&left.kind, &right.kind) {
            (Kind::Name(_), Kind::Name(_)) => Expr::CompareColumns(self.column(left)?, operator, self.column(right)?),
            (_, Kind::Name(_)) => Expr::Compare(self.column(right)?, operator.mirrored(), self.literal(left)?),
            _ => Expr::Compare(self.column(left)?, operator, self.literal(right)?),
        })
    }

    fn column(&self, term: Term) -> Result<i32> {
        let Kind::Name(name) = &term.kind else {
            let cause = "a column's name belongs here. Put a name that is a keyword in double quotes";
            return Err(self.error(term.start, cause));
        };
        if name.len() > MAX_NAME_BYTES {
            return Err(self.error(term.start, format!("this name is over the limit of {MAX_NAME_BYTES} bytes")));
        }
        let is_quoted = matches!(&self.tokens[term.start].token, Token::Word(word) if word.quote_style == Some('"'));
        let hint = if is_quoted { ". Text goes in single quotes" } else { "" };
        (self.id_of)(name).map_err(|error| self.error(term.start, format!("{}{hint}", shortened(error))))
    }

    fn literal(&self, term: Term) -> Result<Literal> {
        match term.kind {
            Kind::Value(literal) => Ok(literal),
            Kind::Boolean(value) => Ok(Literal::Text(value.to_string())),
            _ => Err(self.error(term.start, "a value belongs here: a number, 'text', TRUE, FALSE or NULL")),
        }
    }
}

/// The tokens.
impl Parser<'_> {
    fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.next + ahead).map_or(&Token::EOF, |found| &found.token)
    }

    fn keyword(&self, ahead: usize) -> Keyword {
        if let Token::Word(word) = self.peek(ahead) { word.keyword } else { Keyword::NoKeyword }
    }

    fn take(&mut self, token: &Token) -> bool {
        let is_next = self.peek(0) == token;
        self.next += usize::from(is_next);
        is_next
    }

    fn take_keyword(&mut self, keyword: Keyword) -> bool {
        let is_next = self.keyword(0) == keyword;
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, token: &Token) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.error(self.next, format!("{token} belongs here"))) }
    }

    /// `index` is that of the token at fault.
    fn error(&self, index: usize, cause: impl Display) -> Error {
        let Some(TokenWithSpan { token, span }) = self.tokens.get(index) else {
            return mistake(format!("at the end of the filter: {cause}"));
        };
        let Location { line, column } = span.start;
        let line = if line > 1 { format!(" of line {line}") } else { String::new() };
        mistake(format!("in the filter, at character {column}{line} ({}): {cause}", shortened(token)))
    }
}

fn operator(token: &Token) -> Option<Operator> {
    Some(match token {
        Token::Eq | Token::DoubleEq => Operator::Equal,
        Token::Neq => Operator::NotEqual,
        Token::Lt => Operator::Less,
        Token::LtEq => Operator::AtMost,
        Token::Gt => Operator::Greater,
        Token::GtEq => Operator::AtLeast,
        _ => return None,
    })
}

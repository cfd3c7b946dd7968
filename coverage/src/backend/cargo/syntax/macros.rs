//! The items that a macro is given, as in `cfg_if!`.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::Attribute;
use syn::parse::{Parse, ParseStream, Parser};

/// The arguments of `call` if they are all items, or else those in each pair of braces among them.
/// Each comes with the attributes just before its braces, as in `if #[cfg(unix)] { ... }`.
pub(crate) fn contents_of<T: Parse>(call: &syn::Macro) -> Vec<(T, Vec<Attribute>)> {
    let mut found = Vec::new();
    search(call.tokens.clone(), &[], &mut found);
    found
}

fn search<T: Parse>(tokens: TokenStream, over: &[Attribute], found: &mut Vec<(T, Vec<Attribute>)>) {
    let all = |input: ParseStream| {
        let items = std::iter::from_fn(|| (!input.is_empty()).then(|| input.parse::<T>()));
        items.collect::<syn::Result<Vec<T>>>()
    };
    if let Ok(items) = all.parse2(tokens.clone()) {
        return found.extend(items.into_iter().map(|item| (item, over.to_vec())));
    }
    let tokens = Vec::from_iter(tokens);
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token
            && group.delimiter() == Delimiter::Brace
        {
            let before = tokens[index.saturating_sub(2)..index].iter().cloned();
            let attributes = Attribute::parse_outer.parse2(before.collect());
            let over = [over, &attributes.unwrap_or_default()].concat();
            search(group.stream(), &over, found);
        }
    }
}

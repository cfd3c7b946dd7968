//! Wording that reports and progress lines share.

/// `1 test`, `2 tests`
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The words of `snake_case` or `camelCase`, in lower case.
pub(crate) fn name_words(name: &str) -> Vec<String> {
    let (mut words, mut last) = (vec![String::new()], ' ');
    for char in name.chars() {
        if !char.is_alphanumeric() || char.is_uppercase() && last.is_lowercase() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| char.is_alphanumeric()) {
            word.extend(char.to_lowercase());
        }
        last = char;
    }
    words.retain(|it| !it.is_empty());
    words
}

/// Whether `word` is one of the words of `list`, which blanks separate.
pub(crate) fn is_in(list: &str, word: &str) -> bool {
    list.contains(word) && list.split_ascii_whitespace().any(|it| it == word)
}

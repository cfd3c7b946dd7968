//! The one way that text gets into markup.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde::Serialize;

/// Fills a built-in `template`, escaping every value as HTML and XML both need.
pub fn fill(template: &str, values: impl Serialize) -> String {
    let mut environment = Environment::empty();
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    let text = environment.render_str(template, Value::from_serialize(values));
    let text = text.expect("the built-in templates fit their values");
    legal_in_xml(&text) + "\n"
}

/// `text` without the characters that XML has no spelling for, not even an escaped one.
pub fn legal_in_xml(text: &str) -> String {
    let illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.replace(illegal, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_neither_markup_nor_a_template() {
        let values = serde_json::json!({ "name": "\"><b>&{{ 1 }}\x1b" });
        let text = super::fill("<a n=\"{{ name }}\"/>", values);
        assert_eq!(text, "<a n=\"&quot;&gt;&lt;b&gt;&amp;{{ 1 }}\u{fffd}\"/>\n");
    }
}

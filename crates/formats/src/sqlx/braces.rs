//! Finds where embedded JavaScript ends, without parsing it.

/// The offset of the `}` that closes the brace before `start`.
pub fn closing(text: &str, start: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    // One entry for each open brace: whether closing it goes back into a template literal.
    let mut open = vec![false];
    let mut last_significant = start - 1;
    let mut at = start;
    loop {
        let byte = *bytes.get(at)?;
        let mut resume_template = false;
        match (byte, bytes.get(at + 1)) {
            (b'/', Some(b'/')) => {
                at += text[at..].find('\n')?;
                continue;
            }
            (b'/', Some(b'*')) => {
                at += text[at + 2..].find("*/")? + 4;
                continue;
            }
            (b'/', _) if expects_operand(&bytes[..=last_significant]) => at = literal_end(bytes, at),
            (b'\'' | b'"', _) => at = literal_end(bytes, at),
            (b'`', _) => resume_template = true,
            (b'{', _) => open.push(false),
            (b'}', _) => {
                resume_template = open.pop()?;
                if open.is_empty() {
                    return Some(at);
                }
            }
            _ => {}
        }
        if resume_template {
            at = template_end(bytes, at + 1)?;
            if bytes[at] == b'{' {
                open.push(true);
            }
        }
        if !byte.is_ascii_whitespace() {
            last_significant = at;
        }
        at += 1;
    }
}

/// Whether a slash after `code` starts a regular expression rather than a division.
fn expects_operand(code: &[u8]) -> bool {
    let word_length =
        code.iter().rev().take(8).take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let follows_keyword = matches!(&code[code.len() - word_length..], b"return" | b"case" | b"typeof" | b"else");
    let follows_operator = code.last().is_some_and(|byte| b"(,=:[!&|?{;+-*%<>~^".contains(byte));
    follows_keyword || follows_operator && !code.ends_with(b"++") && !code.ends_with(b"--")
}

/// The last byte of the string or regular expression at `start`. One left open ends with its line,
/// and the JavaScript parser reports it.
fn literal_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut in_class) = (start + 1, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' => at += 1,
            b'\n' => return at,
            b'[' | b']' if bytes[start] == b'/' => in_class = byte == b'[',
            _ if byte == bytes[start] && !in_class => return at,
            _ => {}
        }
        at += 1;
    }
    bytes.len() - 1
}

/// The offset of the closing backtick, or of the brace of the next `${`.
fn template_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match bytes.get(at)? {
            b'\\' => at += 2,
            b'`' => return Some(at),
            b'$' if bytes.get(at + 1) == Some(&b'{') => return Some(at + 1),
            _ => at += 1,
        }
    }
}

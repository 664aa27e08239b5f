extension Unicode.Scalar {
    /// Whether it can move a cursor, end a line or reorder the text around it.
    package var altersDisplay: Bool {
        switch properties.generalCategory {
        case .control, .lineSeparator, .paragraphSeparator: true
        default: properties.isBidiControl
        }
    }

    /// Whether it is drawn as nothing, so that a name with it looks like the name without it.
    package var isInvisible: Bool {
        properties.isDefaultIgnorableCodePoint || properties.generalCategory == .format
    }
}

extension String {
    /// The text as it may be shown on a terminal or in a log: one line, with escapes such as `\u{1b}` for what would
    /// alter the display or not be seen.
    package var printable: String {
        unicodeScalars.reduce(into: "") { text, scalar in
            if scalar.altersDisplay || scalar.isInvisible {
                text += "\\u{\(String(scalar.value, radix: 16))}"
            } else {
                text.unicodeScalars.append(scalar)
            }
        }
    }
}

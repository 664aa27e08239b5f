extension Unicode.Scalar {
    /// Whether it can move a cursor, end a line or reorder the text around it.
    package var altersDisplay: Bool {
        switch properties.generalCategory {
        case .control, .lineSeparator, .paragraphSeparator: true
        default: properties.isBidiControl
        }
    }
}

extension String {
    /// The text as it may be shown on a terminal or in a log: one line, with `\u{1b}` for what would alter the display.
    package var printable: String {
        unicodeScalars.reduce(into: "") { text, scalar in
            if scalar.altersDisplay {
                text += "\\u{\(String(scalar.value, radix: 16))}"
            } else {
                text.unicodeScalars.append(scalar)
            }
        }
    }
}

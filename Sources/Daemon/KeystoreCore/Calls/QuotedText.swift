import KeystorePOSIX

extension String {
    /// A user's words in quotes that they cannot close. It also escapes `<`, which some dialogs take for markup, and
    /// noncharacters, which sd-bus takes for invalid UTF-8.
    package var quotedForDisplay: String {
        let parts = unicodeScalars.map { scalar in
            if scalar == "\"" || scalar == "\\" { return "\\\(scalar)" }
            let isUnsafe = scalar == "<" || scalar.properties.isNoncharacterCodePoint
            return isUnsafe ? "\\u{\(String(scalar.value, radix: 16))}" : String(scalar)
        }
        return "\"\(parts.joined().printable)\""
    }
}

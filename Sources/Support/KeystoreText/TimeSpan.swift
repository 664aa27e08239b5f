/// Durations such as `90s`, `5m` and `1h30m`, as seconds.
package enum TimeSpan {
    private static let units: [(letter: Character, seconds: Int)] = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)]

    /// Every number needs its unit, and units go from large to small.
    package static func parse(_ text: String) -> Int? {
        var rest = text.lowercased()[...]
        var total = 0
        for unit in units {
            let digits = rest.prefix { $0.isASCII && $0.isNumber }
            guard rest.dropFirst(digits.count).first == unit.letter else { continue }
            // Four parts of 32 bits each cannot overflow the total.
            guard let count = Int32(digits) else { return nil }
            total += Int(count) * unit.seconds
            rest = rest.dropFirst(digits.count + 1)
        }
        return rest.isEmpty && !text.isEmpty ? total : nil
    }

    package static func format(_ seconds: Int) -> String {
        guard seconds > 0 else { return "\(seconds)s" }
        var rest = seconds
        var text = ""
        for unit in units where rest >= unit.seconds {
            text += "\(rest / unit.seconds)\(unit.letter)"
            rest %= unit.seconds
        }
        return text
    }
}

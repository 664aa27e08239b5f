import Glibc

/// RFC 3339 times, as seconds since 1970.
package enum Timestamp {
    /// The years 0000 to 9999, which are all that the format can write.
    private static let range: ClosedRange<Int> = -62_167_219_200...253_402_300_799

    /// Reads `2030-01-31T12:00:00Z` or `2030-01-31 13:00:00.5+01:00`. A fraction of a second is dropped.
    /// The offset is required: a guessed time zone would move a key's validity without a word.
    package static func parse(_ text: String) -> Int? {
        var reader = Reader(rest: Array(text.utf8)[...])
        guard let year = reader.number(digits: 4, in: 0...9999), reader.skip("-"),
            let month = reader.number(in: 1...12), reader.skip("-"),
            let day = reader.number(in: 1...31), reader.skip("Tt "),
            let minutes = reader.hoursAndMinutes(), reader.skip(":"),
            let second = reader.number(in: 0...60), reader.skipFraction(),
            let offset = reader.offset(), reader.rest.isEmpty
        else { return nil }
        var date = tm()
        date.tm_year = Int32(year - 1900)
        date.tm_mon = Int32(month - 1)
        date.tm_mday = Int32(day)
        let midnight = timegm(&date)
        // timegm turns 30 February into a day in March.
        guard date.tm_mday == day else { return nil }
        return midnight + (minutes - offset) * 60 + second
    }

    /// Writes the time in UTC. One that the format cannot hold is written as `@` and its seconds.
    package static func format(_ seconds: Int) -> String {
        var time = seconds
        var date = tm()
        guard range.contains(seconds), gmtime_r(&time, &date) != nil else { return "@\(seconds)" }
        return "\(padded(date.tm_year + 1900, to: 4))-\(padded(date.tm_mon + 1))-\(padded(date.tm_mday))"
            + "T\(padded(date.tm_hour)):\(padded(date.tm_min)):\(padded(date.tm_sec))Z"
    }

    private static func padded(_ number: Int32, to digits: Int = 2) -> String {
        String((String(repeating: "0", count: digits) + String(number)).suffix(digits))
    }
}

private struct Reader {
    var rest: ArraySlice<UInt8>

    /// Consumes one character if it is among those given.
    mutating func skip(_ characters: String) -> Bool {
        guard let next = rest.first, characters.utf8.contains(next) else { return false }
        rest.removeFirst()
        return true
    }

    mutating func number(digits: Int = 2, in range: ClosedRange<Int>) -> Int? {
        var value = 0
        for _ in 0..<digits {
            guard let next = rest.first, skip("0123456789") else { return nil }
            value = value * 10 + Int(next - UInt8(ascii: "0"))
        }
        return range.contains(value) ? value : nil
    }

    /// Fails only for a point without digits.
    mutating func skipFraction() -> Bool {
        guard skip(".") else { return true }
        let before = rest.count
        while skip("0123456789") {}
        return rest.count < before
    }

    /// `HH:MM`, in minutes.
    mutating func hoursAndMinutes() -> Int? {
        guard let hours = number(in: 0...23), skip(":"), let minutes = number(in: 0...59) else { return nil }
        return hours * 60 + minutes
    }

    /// Minutes east of UTC.
    mutating func offset() -> Int? {
        if skip("Zz") { return 0 }
        if skip("+") { return hoursAndMinutes() }
        return skip("-") ? hoursAndMinutes().map { -$0 } : nil
    }
}

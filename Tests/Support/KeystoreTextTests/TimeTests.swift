import Foundation
import KeystoreText
import Testing

/// The seconds are those of `date -d TEXT +%s`.
@Test(arguments: [
    ("1970-01-01T00:00:00Z", 0), ("1985-04-12T23:20:50.52Z", 482_196_050), ("1996-12-19t16:39:57-08:00", 851_042_397),
    ("2024-02-29 05:30:00+05:30", 1_709_164_800), ("9999-12-31T23:59:59z", 253_402_300_799),
])
func timesAreRead(text: String, seconds: Int) {
    #expect(Timestamp.parse(text) == seconds)
}

@Test(arguments: [
    "", "2024-01-01", "2024-01-01T00:00:00", "2023-02-29T00:00:00Z", "2024-13-01T00:00:00Z", "2024-01-01T24:00:00Z",
    "2024-01-01T00:00:00.Z", "2024-01-01T00:00:00+1", "2024-01-01T00:00:00Zx", "２024-01-01T00:00:00Z",
])
func whatIsNotATimeIsRefused(text: String) {
    #expect(Timestamp.parse(text) == nil)
}

@Test func writtenTimesAgreeWithFoundation() {
    let formatter = ISO8601DateFormatter()
    for seconds in stride(from: -2_000_000_000, to: 253_402_300_799, by: 499_999_993) {
        let text = Timestamp.format(seconds)
        #expect(text == formatter.string(from: Date(timeIntervalSince1970: Double(seconds))))
        #expect(Timestamp.parse(text) == seconds)
    }
    #expect(Timestamp.format(.max) == "@9223372036854775807")
}

@Test(arguments: [("0s", 0), ("45s", 45), ("5m", 300), ("1h30m", 5400), ("2d1s", 172_801)])
func durationsAreReadAndWritten(text: String, seconds: Int) {
    #expect(TimeSpan.parse(text) == seconds)
    #expect(TimeSpan.parse(text.uppercased()) == seconds)
    #expect(TimeSpan.format(seconds) == text)
}

@Test(arguments: ["", "5", "m", "-5m", "1.5h", "5m1h", "5m5m", "5x", "99999999999999999999d"])
func whatIsNotADurationIsRefused(text: String) {
    #expect(TimeSpan.parse(text) == nil)
}

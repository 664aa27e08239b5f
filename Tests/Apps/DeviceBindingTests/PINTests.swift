import KeystoreCryptography
import SecretMemory
import TestSupport
import Testing

@testable import DeviceBinding

struct PINTests {
    /// Why the text is refused as a new PIN.
    func refusal(_ text: String, minimumDigits: Int = 6) -> String? {
        do {
            _ = try NewPIN(SecretBytes(copying: text.utf8), minimumDigits: minimumDigits)
            return nil
        } catch {
            return error.description
        }
    }

    @Test(arguments: ["493817", "8305946", "73920584", "940275183649"])
    func acceptsOrdinaryDigits(text: String) {
        #expect(refusal(text) == nil)
    }

    @Test(arguments: [
        ("a repeat", ["000000", "121212", "493493", "4934934", "493394", "449933", "900009", "1111112"]),
        ("a run", ["123456", "654321", "890123", "210987", "135791", "0123456789", "123450", "1234561"]),
        ("a well-known value", ["159753", "147258", "789456", "314159", "8675309"]),
        ("a date", ["251287", "122587", "871225", "290284", "198705", "25121987", "12251987", "19871225"]),
        ("6 to 64 digits", ["", "49381", String(repeating: "4938175", count: 10)]),
        ("only the digits", ["49381a", "493 817", "-493817", "٤٩٣٨١٧", "4938\u{0}17"]),
    ])
    func refusesWithTheReason(reason: String, texts: [String]) {
        for text in texts { #expect(refusal(text)?.contains(reason) == true, "\(text)") }
    }

    @Test(arguments: ["300284", "310475", "25123987"])
    func acceptsWhatOnlyResemblesADate(text: String) {
        #expect(refusal(text) == nil)
    }

    @Test func anAppMayGoDownToFourDigitsAndNoFurther() {
        #expect(refusal("4938", minimumDigits: 4) == nil)
        for text in ["1234", "1122", "2580", "1987", "2512", "493"] { #expect(refusal(text, minimumDigits: 4) != nil) }
        for minimum in [3, 0, -1, 65] {
            #expect(refusal("493817", minimumDigits: minimum)?.contains("4 to 64") == true)
        }
    }

    @Test(arguments: [" 493817\t", "493817\r\n", "４９３８１７", "\u{3000}493817"])
    func readsOtherKeyboardsAndStrayBlanksAlike(text: String) throws {
        #expect(try PIN(SecretBytes(copying: text.utf8)).digits.disclosed == Array("493817".utf8))
    }

    @Test func aLoginTakesAWeakPINAndNoBytesThatAreNotText() throws {
        #expect(try PIN(SecretBytes(copying: "0000".utf8)).digits.count == 4)
        #expect(throws: DeviceBindingError.self) { try PIN(SecretBytes(copying: [0x34, 0x39, 0x33, 0x38, 0xFF])) }
    }

    @Test func leavesMostSixDigitPINsToChooseFrom() {
        var random = SeededGenerator(seed: 6)
        let accepted = (0..<2000).count { _ in
            refusal(String(String(1_000_000 + random.number(below: 1_000_000)).dropFirst())) == nil
        }
        #expect((1750..<1900).contains(accepted))
    }

    @Test func aSlowerMachineGetsALowerTierButNeverLessThanTheLowest() {
        let times: [Duration] = [.zero, .milliseconds(75), .milliseconds(76), .milliseconds(151), .seconds(60)]
        #expect(times.map { InnerLayer.tier(ifLowestTakes: $0).memoryKiB / 1024 } == [256, 256, 128, 64, 64])
    }

    @Test func everySealHasItsOwnSaltAndIV() throws {
        let pin = try PIN(SecretBytes(copying: "493817".utf8))
        let (first, second) = try (InnerLayer.fresh(for: pin), InnerLayer.fresh(for: pin))
        #expect(Set([first.layer.salt, first.layer.iv, second.layer.salt, second.layer.iv]).count == 4)
        #expect(first.layer.salt.count == 16 && first.layer.iv.count == 16)
        #expect(try first.layer.key(from: pin) == first.key)
    }
}

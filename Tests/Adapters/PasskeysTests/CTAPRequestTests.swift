import KeystoreCBOR
import Testing

@testable import Passkeys

private let hash = [UInt8](repeating: 7, count: 32)
private let es256 = CBOR(["alg": .integer(-7), "type": CBOR("public-key")])
private let registration: [Int: CBOR] = [
    1: .bytes(hash), 2: CBOR(["id": CBOR("a.example")]), 3: CBOR(["id": .bytes([1])]), 4: .array([es256]),
]
private let login: [Int: CBOR] = [1: CBOR("a.example"), 2: .bytes(hash)]

/// A sound request with some fields replaced, or with nil removed.
private func decode(_ command: UInt8, with changes: [Int: CBOR?]) throws(CTAPStatus) -> CTAPRequest {
    var fields = command == 1 ? registration : login
    for (number, value) in changes { fields[number] = value }
    return try CTAPRequest(decoding: [command] + CBOR.map(fields.map { .init(key: .integer($0), value: $1) }).encoded)
}

private let malformed: [([UInt8], CTAPStatus)] = [
    ([], .invalidCommand), ([6, 0xA0], .invalidCommand), ([7], .invalidCommand),
    ([8], .invalidCommand), ([1], .missingParameter), ([2, 0xA0], .missingParameter), ([1, 0xA1], .invalidCBOR),
    ([2, 0xA0, 0], .invalidCBOR), ([2, 0xA2, 1, 0, 1, 0], .invalidCBOR), ([2, 0x80], .unexpectedType),
    ([1] + repeatElement(0x81, count: 7000), .invalidCBOR),
    ([1, 0x9B, 0x7F] + repeatElement(255, count: 7), .invalidCBOR),
]

@Test(arguments: malformed)
func whatIsNoRequestIsRefused(message: [UInt8], status: CTAPStatus) {
    #expect(throws: status) { try CTAPRequest(decoding: message) }
}

private let faults: [(UInt8, [Int: CBOR?], CTAPStatus)] = [
    (1, [1: nil], .missingParameter), (1, [2: nil], .missingParameter), (1, [3: CBOR([:])], .missingParameter),
    (1, [4: nil], .missingParameter), (1, [1: .bytes([1])], .invalidLength), (1, [2: CBOR("a")], .unexpectedType),
    (1, [3: CBOR(["id": .bytes(hash + hash + [0])])], .invalidParameter), (1, [4: .array([])], .unsupportedAlgorithm),
    (1, [4: .array([CBOR(["alg": .integer(-7), "type": CBOR("other")])])], .unsupportedAlgorithm),
    (1, [7: CBOR(["up": .boolean(false)])], .invalidOption), (1, [7: CBOR(["rk": .integer(1)])], .unexpectedType),
    (1, [8: .bytes([1])], .pinAuthInvalid), (2, [6: .bytes([1])], .pinAuthInvalid), (2, [2: nil], .missingParameter),
    (2, [1: CBOR("")], .invalidParameter), (2, [1: CBOR("a\n.example")], .invalidParameter),
    (2, [1: CBOR("a\u{200B}.example")], .invalidParameter), (2, [1: .text([0xFF])], .invalidParameter),
    (2, [1: CBOR(String(repeating: "a", count: 1025))], .invalidParameter),
    (2, [3: .array([CBOR(["type": CBOR("public-key")])])], .missingParameter), (2, [5: .null], .unexpectedType),
]

@Test(arguments: faults)
func aFaultyFieldIsRefused(command: UInt8, changes: [Int: CBOR?], status: CTAPStatus) {
    #expect(throws: status) { try decode(command, with: changes) }
}

@Test func aListOfForeignCredentialsAllowsNoneAndAnEmptyListAllowsAll() throws {
    let site = try #require(Site("a.example"))
    let foreign = CBOR(["id": .bytes([1]), "type": CBOR("other")])
    #expect(try decode(2, with: [3: .array([foreign])]) == .logIn(.init(site: site, allowed: [], clientDataHash: hash)))
    #expect(try decode(2, with: [3: .array([])]) == .logIn(.init(site: site, allowed: nil, clientDataHash: hash)))
    #expect(try decode(2, with: [5: CBOR(["up": .boolean(false), "uv": .boolean(false)])]) == .probe(site, []))
    #expect(try decode(2, with: [6: .bytes([])]) == .touch(site))
}

@Test func aRealAccountNamedDummyRegisters() throws {
    for (site, id) in [("localhost", 2 as UInt8), ("a.example", 1)] {
        let changes = [2: CBOR(["id": CBOR(site)]), 3: CBOR(["id": .bytes([id]), "name": CBOR("dummy")])]
        guard case .register(let request) = try decode(1, with: changes) else { throw CTAPStatus.other }
        #expect(request.account.name == "dummy" && !request.isDiscoverable)
    }
}

@Test func namesKeepWholeVisibleCharactersAndSitesTheirEnd() {
    let plain = String(repeating: "a", count: 62)
    #expect(Account(id: [], name: "\(plain)e\u{301}".utf8)?.name == plain)
    #expect(Account(id: [], name: "\u{202E}\(plain)\u{0}\u{200B}bcd".utf8)?.name == plain + "bc")
    let end = String(repeating: "a", count: 79)
    #expect(Site("é" + end)?.label == end)
}

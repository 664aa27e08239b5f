import SecretMemory
import Testing

@testable import RelyingParty

private func client(_ headers: String...) -> String? {
    Request(
        method: "GET", path: [], query: [], headers: headers.map { ("x-forwarded-for", SecretBytes(copying: $0.utf8)) },
        body: nil, peer: IPAddress("::ffff:10.0.0.1")
    ).client(behind: ["10.0.0.0/8"].compactMap(AddressRange.init))?.description
}

@Test(arguments: [
    "192.0.2.1": [
        "192.0.2.1:443", "::ffff:192.0.2.1", "::FFFF:c000:201", "[::ffff:192.0.2.1]:443", "::ffff:192.0.2.1:443",
    ],
    "2001:db8::1": [
        "2001:DB8::1", "[2001:db8::1]", "[2001:db8::1]:443", "\"[2001:db8::1]:443\"", "2001:db8:0:0:0:0:0:1:443",
    ],
    "fe80::1": ["fe80::1%eth0", "[fe80::1%25eth0]:443"],
    // What names nobody leaves the proxy as the client, and nothing further left is believed.
    "10.0.0.1": ["unknown", "unix:", "", "192.0.2.1:http", "192.0.2.1:65536", "[]:443"],
])
func anEntryIsReadAsProxiesWriteIt(address: String, spellings: [String]) {
    for entry in spellings { #expect(client("198.51.100.1, \(entry)") == address, "\(entry)") }
}

@Test func severalHeadersAreOneListOfWhichTrustedHopsArePassed() {
    #expect(client("198.51.100.1", "192.0.2.1:1,10.0.0.2:2", "[::ffff:10.0.0.3]:3") == "192.0.2.1")
}

@Test(arguments: [
    ("10.0.0.0/9", "10.127.255.255", "10.128.0.0"), ("0.0.0.0/0", "192.0.2.1", "::1"),
    ("192.0.2.1", "192.0.2.1", "192.0.2.0"),
    ("2001:db8::/33", "2001:db8:7fff::1", "2001:db8:8000::"), ("::/1", "::1", "8000::"),
])
func aRangeEndsAtItsPrefix(range: String, inside: String, outside: String) throws {
    let range = try #require(AddressRange(range))
    #expect([inside, outside].compactMap { IPAddress($0) }.map(range.contains) == [true, false])
}

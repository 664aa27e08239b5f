import Testing

@testable import DeviceBinding

struct ServerTests {
    @Test(arguments: [
        (" HTTPS://Login.Example.org:443/ ", "https://login.example.org"),
        ("https://example.org:8443/Auth/", "https://example.org:8443/Auth"),
        ("http://127.0.0.1:4433", "http://127.0.0.1:4433"),
        ("http://[::1]:080", "http://[::1]"),
    ])
    func spellsAnAddressOneWay(given: String, url: String) throws {
        #expect(try Server(url: given).url == url)
    }

    @Test(arguments: [
        "", "login.example.org", "http://login.example.org", "http://localhost.example.org", "ftp://example.org",
        "http://127.0.0.1@example.org", "https://example.org/?a", "https://example.org/a b", "https://:443",
        "https://example.org:443:443", "https://example.org:65536", "http://localhost:example.org", "https://[::1",
        "https://[]", "https://[::1]8443", "https://example.org:-0",
    ])
    func refusesOtherAddresses(given: String) {
        #expect(throws: DeviceBindingError.self) { try Server(url: given) }
    }

    @Test func keepsAPinUntilItIsReplacedOrDropped() throws {
        var server = try Server(url: "https://example.org")
        let key = "sha256//" + String(repeating: "A", count: 43) + "="
        try server.pin(caFile: "ca.pem", key: key)
        try server.pin(caFile: nil, key: nil)
        #expect(server.pinnedKey == key)
        #expect(server.caFile?.hasPrefix("/") == true)
        #expect(throws: DeviceBindingError.self) { try server.pin(caFile: nil, key: "sha256//AAAA") }
        try server.pin(caFile: "", key: "")
        #expect(try server == Server(url: "https://example.org"))
    }
}

import Foundation
import KeystoreLease
import KeystoreWebClient
import TestSupport
import Testing

@testable import RelyingParty

/// The keys whose scalars are 1 and 2.
private let numbers = [
    (x: "axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY", y: "T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU", d: "AE"),
    (x: "fPJ7GI0DT36KUjgDBLUaw8CJaeJ38hs1pgtI_EdmmXg", y: "B3dVENuO0EApPZrGn3Qw27p9reY86YIpngS3nSJ4c9E", d: "AI"),
]

private func key(_ index: Int = 0, _ changes: [String: String?] = [:]) -> String {
    let (x, y, d) = numbers[index]
    let fields: [String: String?] = [
        "kty": "EC", "crv": "P-256", "kid": "\(index)", "x": x, "y": y, "d": String(repeating: "A", count: 41) + d,
    ]
    let members = fields.merging(changes) { $1 }.compactMap { name, value in value.map { #""\#(name)": "\#($0)""# } }
    return "{\(members.joined(separator: ", "))}"
}

private func set(_ keys: String...) -> String { #"{"keys": [\#(keys.joined(separator: ","))]}"# }

private func read(
    _ keys: String, templates: String = "{Wiki: {jwks_url: 'file://keys.json'}}", mode: Int = 0o600, urls: String = "[]"
) throws -> Configuration {
    let folder = try TemporaryFolder()
    defer { withExtendedLifetime(folder) {} }
    let text = """
        selfservice: {allowed_return_urls: \(urls), methods: {deviceauthn: {enabled: true}}}
        session: {whoami: {tokenizer: {templates: \(templates)}}}
        """
    try text.write(toFile: folder.path + "/server.yml", atomically: false, encoding: .utf8)
    try #require(
        FileManager.default.createFile(
            atPath: folder.path + "/keys.json", contents: Data(keys.utf8), attributes: [.posixPermissions: mode]))
    return try Configuration(file: folder.path + "/server.yml", isDevelopment: false)
}

@Test func theFirstKeySignsAndEachIsPublishedOnce() throws {
    let both = "{Wiki: {jwks_url: 'file://keys.json'}, mail: {ttl: 1h, jwks_url: 'FILE://keys.json'}}"
    let tokenizer = try read("\u{FEFF}" + set(key(1), key(0)) + "\r\n", templates: both).tokenizer
    #expect(tokenizer.keys.map(\.id) == ["1", "0"])
    #expect(tokenizer["wiki"]?.name == "Wiki" && tokenizer["wiki"]?.signer.id == "1")
    #expect([tokenizer["WIKI"]?.seconds, tokenizer["mail"]?.seconds, tokenizer["other"]?.seconds] == [60, 3600, nil])
    #expect(try read(key()).tokenizer.keys.map(\.id) == ["0"])
}

@Test(arguments: [
    (set(), "1 to 16"), ("[]", "no set"), ("{", "no set"), (set(key(0, ["kid": nil])), "kid"),
    (set(key(0, ["d": nil])), "d is missing"), (set(key(0, ["x": numbers[1].x, "y": numbers[1].y])), "private half"),
    (set(key(0, ["x": numbers[1].x])), "private half"), (set(key(0, ["alg": "HS256"])), "ES256"),
    (set(key(0, ["kty": "RSA"])), "EC"), (set(key(0, ["use": "enc"])), "sig"),
    (set(key(0, ["y": numbers[0].y.replacing("-", with: "+")])), "base64url"),
    (set(key(0), key(1, ["kid": "0"])), "two keys"),
    (set((0...16).map { key(0, ["kid": "\($0)"]) }.joined(separator: ",")), "1 to 16"),
])
func aFaultyKeySetIsRefusedWithItsCause(keys: String, cause: String) {
    let error = #expect(throws: SetupError.self) { try read(keys) }
    #expect(error?.diagnostic.cause.contains(cause) == true)
    #expect(error?.diagnostic.cause.contains("AAAA") == false)
}

@Test(arguments: [
    ("{a: }", "no jwks_url"), ("{a: {jwks_url: 'https://a/keys.json'}}", "file://"),
    ("{a: {jwks_url: 'file://absent.json'}}", "absent.json"), ("{a: {ttl: 61m, jwks_url: 'file://keys.json'}}", "1h"),
    ("{a: {claims_mapper_url: b, jwks_url: 'file://keys.json'}}", "claims_mapper_url"),
])
func aFaultyTemplateIsRefusedWithItsCause(templates: String, cause: String) {
    let error = #expect(throws: SetupError.self) { try read(key(), templates: templates) }
    #expect(error?.diagnostic.cause.contains(cause) == true)
}

@Test func keysThatOthersCanReadAreRefused() {
    let error = #expect(throws: SetupError.self) { try read(key(), mode: 0o644) }
    #expect(error?.diagnostic.cause.contains("other users") == true)
}

@Test func onlyAnOriginThatCanKeepASecureCookieIsAnApp() throws {
    let urls = "[' HTTPS://Wiki.example.org:443/a ', 'http://localhost:81', 'http://a.org', 'https://*.a.org', /home]"
    let configuration = try read(key(), urls: urls)
    #expect(configuration.appOrigins.map(\.description) == ["https://wiki.example.org", "http://localhost:81"])
    #expect(["http://a.org", "*.a.org", "/home"].allSatisfy { configuration.warnings.last?.contains($0) == true })
    #expect(throws: SetupError.self) { try read(key(), urls: "[wiki.example.org]") }
}

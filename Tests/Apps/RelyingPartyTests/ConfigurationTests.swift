import Foundation
import TestSupport
import Testing

@testable import RelyingParty

/// `line` follows the block `deviceauthn`, so its indentation says where it belongs.
private func read(_ line: String) throws -> Configuration {
    let folder = try TemporaryFolder()
    defer { withExtendedLifetime(folder) {} }
    let text = "selfservice:\n  methods:\n    deviceauthn: {enabled: true}\n\(line)\n"
    try text.write(toFile: folder.path + "/server.yml", atomically: false, encoding: .utf8)
    return try Configuration(file: folder.path + "/server.yml", isDevelopment: false)
}

@Test(arguments: [
    ("session.lifespan: 2m", "session.lifespan"),
    ("session: {whoami.required_aal: aal1}", "whoami.required_aal"),
    ("sesion: {lifespan: 2m}", "sesion"),
    ("  flows: {login: {livespan: 2m}}", "livespan"),
    ("  flows: {login: {after: {hooks: [{hook: require_verified_address}]}}}", "login.after.hooks"),
    ("  flows: {settings: {after: {password: {hooks: [{hook: web_hook}]}}}}", "settings.after.password.hooks"),
    ("    pasword: {enabled: false}", "pasword"),
    ("    password: {config: {haveibeenpwned_enabled: true}}", "haveibeenpwned_enabled"),
    ("    password: {config: {identifier_similarity_check_enabled: true}}", "identifier_similarity_check_enabled"),
    ("hashers: {argon2: {memory: 1GB}}", "hashers.argon2"),
    ("clients: {http: {disallow_private_ip_ranges: true}}", "disallow_private_ip_ranges"),
    ("serve: {admin: {limits: {connections: 1}}}", "limits"),
])
func aSettingThatIsNotObeyedIsRefusedByName(line: String, name: String) {
    let error = #expect(throws: SetupError.self) { try read(line) }
    #expect(error?.diagnostic.cause.contains(name) == true)
}

@Test func aSettingWithNoEffectIsNamed() throws {
    let configuration = try read(
        "    password: {config: {haveibeenpwned_enabled: false}}\n  flows: {login: {after: {hooks: []}}}\nlog: {level: info}"
    )
    #expect(configuration.warnings.last == "these settings have no effect here: selfservice.flows.login.after, log")
}

private func list(_ count: Int, _ item: (Int) -> String) -> String {
    "[\((0..<count).map(item).joined(separator: ","))]"
}

private func nested(_ depth: Int) -> String {
    String(repeating: "[", count: depth) + String(repeating: "]", count: depth)
}

@Test func aFileMayReachEachLimitOnItsShapeAndNotPassIt() throws {
    let long = String(repeating: "x", count: 1023)
    let shapes: [(most: Int, limit: String, line: (Int) -> String)] = [
        (63, "64 levels", { "log: \(nested($0))" }),
        (1000, "1000 anchors", { "log: \(list($0) { "&a\($0) x" })" }),
        (1024, "aliases", { "log: [&a \(long), \(list($0) { _ in "*a" })]" }),
        (10_000, "10000 items", { "serve: {public: {trusted_proxies: \(list($0) { _ in "10.0.0.1" })}}" }),
    ]
    for (most, limit, line) in shapes {
        _ = try read(line(most))
        let error = #expect(throws: SetupError.self) { try read(line(most + 1)) }
        #expect(error?.diagnostic.cause.contains(limit) == true)
    }
}

@Test(arguments: [
    ("log: &a [*a]", "aliases"),
    ("log: [&a0 x, \((1...30).map { "&a\($0) [*a\($0 - 1), *a\($0 - 1)]" }.joined(separator: ", "))]", "aliases"),
    ("log: *unknown", "undefined alias"),
    ("...\n%TAG !a! b\n---", "%TAG"),
    ("log: a\nLOG: b", "twice"),
])
func whatWouldMultiplyOrIsAmbiguousIsRefused(line: String, cause: String) {
    let error = #expect(throws: SetupError.self) { try read(line) }
    #expect(error?.diagnostic.cause.contains(cause) == true)
}

@Test func anAliasStandsForItsAnchor() throws {
    let configuration = try read("  flows: {login: &both {lifespan: 2m}, settings: *both}")
    #expect(configuration.loginFlowSeconds == 120 && configuration.settingsFlowSeconds == 120)
}

@Test func aRelativeDSNIsBesideTheFileOnlyIfItIsAPath() throws {
    #expect(try read("dsn: data/server.db").dsn?.hasPrefix("/") == true)
    #expect(try read("dsn: host=/run/postgresql dbname=a").dsn == "host=/run/postgresql dbname=a")
    #expect(try read("dsn: memory").dsn == "memory")
}

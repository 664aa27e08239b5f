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

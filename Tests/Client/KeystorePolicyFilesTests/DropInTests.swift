import Foundation
import KeystoreAPI
import TestSupport
import Testing

@testable import KeystorePolicyFiles

@Test func anEmptyFolderMeansTheDefaults() throws {
    #expect(try load(folder(["a.conf~": "x", ".a.conf": "x", "a.conf.dpkg-old": "x"])) == Configuration())
}

@Test func filesAreReadInNameOrderAcrossFolders() throws {
    let vendor = try folder(["20.conf": "[Keystore]\nMaxKeys=2\nAllowGroups=2"])
    let local = try folder(["10.CONF": "[Keystore]\nMaxKeys=1\nAllowGroups=1\nMaxConnections=1"])
    let read = try load(vendor, local)
    #expect((read.maxKeys, read.allowedGroups, read.maxConnections) == (2, [2], 1))
}

@Test func aFileReplacesItsNamesakeWhole() throws {
    let read = try load(
        folder(["a.conf": "[Keystore]\nMaxKeys=1\nfaulty"]), folder(["a.conf": "[Keystore]\nBackend=file"]))
    #expect((read.maxKeys, read.backend) == (Configuration().maxKeys, .file))
}

@Test func aLinkToDevNullMasks() throws {
    let local = try folder([:])
    try FileManager.default.createSymbolicLink(atPath: local.path + "/a.conf", withDestinationPath: "/dev/null")
    #expect(try load(folder(["a.conf": "[Keystore]\nMaxKeys=1"]), local) == Configuration())
}

@Test func anEmptyValueResets() throws {
    let settings = [
        "Backend": "tpm", "MaxKeys": "1", "MaxConnections": "1", "MaxTPMGuards": "1", "RetryDelays": "1s",
        "AllowGroups": "1", "RequireSecurityLevel": "tpm", "RequireAccessibility": "always",
        "RequireAuthentication": "yes", "AllowAttestation": "no",
    ]
    for (key, value) in settings {
        let first = "[Keystore]\n\(key)=\(value)"
        #expect(try load(first) != Configuration())
        #expect(try load(folder(["1.conf": first, "2.conf": "[Keystore]\n\(key)="])) == Configuration())
    }
}

@Test func sectionsOfOneNameAddUp() throws {
    let files = ["1.conf": "[App a]\nUnit=a.service\nAllowAttestation=no", "2.conf": "[app A]\nUnit=\nAppId=snap.a"]
    var expected = AppRule(name: "a", match: .appID("snap.a"))
    expected.requirements.allowsAttestation = false
    #expect(try load(folder(files)).apps == [expected])
}

@Test func aSectionEndsWithItsFile() {
    let found = faults { try load(folder(["1.conf": "[Keystore]", "2.conf": "MaxKeys=1"])) }
    #expect(found.map(\.cause) == ["MaxKeys= is outside a section"])
}

@Test func onlyASystemFolderMayBeMissing() throws {
    let parent = try folder(["file": ""])
    #expect(faults { try Configuration.load(from: [parent.path + "/absent"]) }.map(\.file) == [parent.path + "/absent"])
    #expect(try PolicyFolders([parent.path + "/absent"], mayBeMissing: true).configuration == Configuration())
    #expect(throws: PolicyError.self) { try PolicyFolders([parent.path + "/file"], mayBeMissing: true) }
}

@Test func whatCannotBeReadIsAFault() throws {
    let odd = try folder(["huge.conf": String(repeating: "\n", count: 1 << 20 + 1)])
    #expect(mkfifo(odd.path + "/fifo.conf", 0o600) == 0)
    #expect(mkdir(odd.path + "/folder.conf", 0o700) == 0)
    #expect(symlink("absent", odd.path + "/dangling.conf") == 0)
    #expect(symlink("/dev/zero", odd.path + "/zero.conf") == 0)
    #expect(faults { try load(odd) }.count == 5)
}

private func shipped(_ name: String) throws -> String {
    let url = URL(fileURLWithPath: #filePath).deletingLastPathComponent().appendingPathComponent("../../../policies")
    return try String(contentsOf: url.appendingPathComponent(name).standardized, encoding: .utf8)
}

@Test func theShippedDefaultsAreTheBuiltInOnes() throws {
    let text = try shipped("00-defaults.conf")
    let active = text.replacing(/\n#(?=\w)/, with: "\n")
    for key in DaemonKey.names + RequirementKey.names { #expect(active.contains("\n\(key)=")) }
    #expect(try load(active) == Configuration())
    #expect(try load(text) == Configuration())
}

@Test(arguments: [("laptop", ["firefox", "passwords"]), ("server", ["web"]), ("kiosk", ["kiosk"])])
func theShippedExamplesLoad(name: String, apps: [String]) throws {
    #expect(try load(shipped("examples/\(name).conf")).apps.map(\.name) == apps)
}

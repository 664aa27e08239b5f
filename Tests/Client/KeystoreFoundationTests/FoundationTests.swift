import Foundation
import KeystoreFoundation
import KeystoreTesting
import OfflineVault
import SealedStream
import Testing

struct FoundationTests {
    @Test func everyErrorHasALocalizedDescription() {
        let errors: [any Error & CustomStringConvertible] = [
            KeystoreError.deviceLocked, DeviceBindingError.busy, VaultError.stale, SealedStreamError.damaged,
        ]
        for error in errors { #expect((error as any Error).localizedDescription == error.description) }
    }

    @Test func aPolicysDatesNeverAllowMoreThanWasAsked() {
        var policy = Policy()
        policy.notBeforeDate = Date(timeIntervalSince1970: 10.2)
        policy.notAfterDate = Date(timeIntervalSince1970: 20.8)
        #expect(policy == Policy(notBefore: 11, notAfter: 20))
        #expect(policy.notAfterDate == Date(timeIntervalSince1970: 20))
        policy.notBeforeDate = Date(timeIntervalSince1970: .nan)
        policy.notAfterDate = Date(timeIntervalSince1970: .nan)
        #expect(policy == Policy(notBefore: .max, notAfter: .min))
    }

    @Test func urlsNameSocketsFoldersAndServers() async throws {
        let test = try await TestKeystore()
        defer { test.stop() }
        let keystore = try await Keystore.connect(socket: URL(filePath: test.keystore.socket))
        let key = try await keystore.createKey("a", .p256)
        #expect(key.creationDate.timeIntervalSince1970 == TimeInterval(key.created))
        let folder = URL(filePath: test.folder + "/a b%41")
        #expect(try Vault(folder: folder).folder == test.folder + "/a b%41")
        let server = try #require(URL(string: "https://login.example.org"))
        #expect(try await Account(server: server, folder: folder, keystore: keystore).folder == test.folder + "/a b%41")
    }

    @Test(arguments: ["https://example.org/vault", "file://elsewhere/vault"])
    func aURLOfAnotherMachineIsNoFolder(text: String) throws {
        let url = try #require(URL(string: text))
        let refusal = KeystoreError.invalidParameter(parameter: "folder", reason: "must be the URL of a local file")
        #expect(throws: refusal) { try Vault(folder: url) }
    }

    @Test func aSliceOfDataIsItsOwnBytes() async throws {
        let test = try await TestKeystore()
        defer { test.stop() }
        let keystore = test.keystore
        let slice = Data([9, 9, 1, 2, 3, 9])[2..<5]
        try await keystore.createKey("mac", .hmacSha256)
        #expect(try await keystore.sign(slice, with: "mac") == keystore.sign([1, 2, 3], with: "mac"))
        try await keystore.createKey("box", .aes256)
        let sealed = try await keystore.seal(SecretBytes(copying: slice), with: "box", context: slice)
        let opened = try await keystore.unseal(Data([9] + sealed).dropFirst(), with: "box", context: [1, 2, 3])
        #expect(opened == SecretBytes(copying: [1, 2, 3]))
        #expect(LeaseTerms(issuer: slice, subject: "").issuer == [1, 2, 3])

        try await keystore.createKey("signer", .p256)
        let chain = try await keystore.attestX509("signer", challenge: slice)
        try await keystore.setCertificates(chain.map { Data([9] + $0).dropFirst() }, for: "signer")
        #expect(try await keystore.key("signer").certificates == chain)
        try await keystore.setCertificates([], for: "signer")
        #expect(try await keystore.key("signer").certificates == nil)
    }
}

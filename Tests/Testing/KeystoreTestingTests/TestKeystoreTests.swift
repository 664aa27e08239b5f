import Foundation
import KeystoreTesting
import Testing

private let passcode = SecretBytes(copying: "correct horse".utf8)

struct TestKeystoreTests {
    @Test func itIsSoundUnlockedAndNobodysRoot() throws {
        let test = try TestKeystore()
        let status = try test.keystore.status()
        #expect(status.problem == nil)
        #expect(status.backend == .file)
        #expect(status.owner == "uid:1000")
        #expect(try !test.keystore.userState().locked)
        #expect(throws: KeystoreError.self) { try test.keystore.acting(for: "uid:1001").keys() }
        let root = URL(filePath: test.keystore.socket).deletingLastPathComponent().path
        #expect(try FileManager.default.attributesOfItem(atPath: root)[.posixPermissions] as? Int == 0o700)
    }

    @Test func twoShareNothing() throws {
        let (one, other) = try (TestKeystore(), TestKeystore())
        try one.keystore.createKey("a", .p256)
        try one.lock()
        #expect(try other.keystore.keys().isEmpty)
        #expect(try !other.keystore.userState().locked)
    }

    @Test(arguments: [nil, passcode])
    func aLockClosesKeysUntilTheUnlock(passcode: SecretBytes?) async throws {
        let test = try await TestKeystore(passcode: passcode)
        try await test.keystore.createKey("a", .ed25519, policy: Policy(accessibility: .whenUnlocked))
        try await test.lock()
        await #expect(throws: KeystoreError.deviceLocked) { try await test.keystore.sign([1], with: "a") }
        try await test.unlock()
        #expect(try await test.keystore.sign([1], with: "a").count == 64)
    }

    @Test(arguments: AuthenticationMethod.allCases.map { [$0] } + [AuthenticationMethod.allCases])
    func promptsGetTheirAnswersInOrder(methods: [AuthenticationMethod]) throws {
        let test = try TestKeystore(passcode: passcode)
        defer { test.stop() }
        try test.keystore.createKey("a", .ed25519, policy: Policy(authentication: Authentication(methods)))
        let refusal = KeystoreError.authenticationFailed(reason: .refused)
        #expect(throws: refusal) { try test.keystore.sign([1], with: "a", reason: "0") }
        test.answerPrompts(.approve, .refuse, .approve)
        #expect(try test.keystore.sign([1], with: "a", reason: "1").count == 64)
        #expect(throws: refusal) { try test.keystore.sign([1], with: "a", reason: "2") }
        for reason in ["3", "4"] { #expect(try test.keystore.sign([1], with: "a", reason: reason).count == 64) }
        #expect(test.prompts.map(\.reason) == ["0", "1", "2", "3", "4"])
    }

    @Test func cancellingWithdrawsAPromptThatIsIgnored() async throws {
        let test = try await TestKeystore()
        defer { test.stop() }
        try await test.keystore.createKey("a", .p256, policy: Policy(authentication: Authentication([.presence])))
        test.answerPrompts(.ignore)
        let watch = try await test.keystore.watchPrompts()
        let task = Task { try await test.keystore.sign([1], with: "a") }
        guard case .opened(let prompt) = try await watch.next() else { throw KeystoreError.promptNotFound(id: "") }
        task.cancel()
        await #expect(throws: KeystoreError.cancelled) { try await task.value }
        #expect(try await watch.next() == .ended(id: prompt.id))
    }

    @Test func releasingItEndsItsWatchesAndRemovesItsFilesButFollowsNoLink() throws {
        let other = try TestKeystore()
        defer { other.stop() }
        try Data().write(to: URL(filePath: other.folder + "/kept"))
        var test: TestKeystore? = try TestKeystore()
        let (keystore, folder) = try #require(test.map { ($0.keystore, $0.folder) })
        try FileManager.default.createSymbolicLink(atPath: folder + "/link", withDestinationPath: other.folder)
        let watch = try keystore.watchKeys()
        test = nil
        #expect(throws: KeystoreError.self) { try watch.next() }
        #expect(throws: KeystoreError.self) { try keystore.status() }
        #expect(!FileManager.default.fileExists(atPath: URL(filePath: folder).deletingLastPathComponent().path))
        #expect(FileManager.default.fileExists(atPath: other.folder + "/kept"))
    }
}

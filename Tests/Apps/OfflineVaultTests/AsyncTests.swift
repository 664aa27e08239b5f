import Foundation
import KeystorePOSIX
import KeystoreTesting
import OfflineVault
import Testing

private let password = SecretBytes(copying: "open sesame".utf8)
private let pin = SecretBytes(copying: "830572".utf8)

/// Only a closure that runs in the calling task can cancel that.
private func cancelThisTask() { withUnsafeCurrentTask { $0?.cancel() } }

private func expectCancellation(of work: @escaping @Sendable () async throws -> Void) async {
    await #expect(throws: CancellationError.self) { try await Task(operation: work).value }
}

struct AsyncTests {
    let test: TestKeystore
    let vault: Vault

    init() async throws {
        test = try await TestKeystore(passcode: password)
        vault = try Vault(folder: test.folder + "/vault", keystore: test.keystore)
        try await vault.createLocal(insecureAllowSoftware: true, password: { password }, keepRecoveryKey: { _ in })
    }

    @Test func tasksShareRecordsAndDocuments() async throws {
        try await vault.addPIN(password: { password }, pin: { pin })
        let open = try await vault.unlock(with: .pin) { pin }
        try await withThrowingTaskGroup { group in
            for number in 0..<20 { group.addTask { try await open.put(pin, as: "\(number)", in: "record") } }
            try await group.waitForAll()
        }
        #expect(try await open.fields(in: "record").count == 20)
        #expect(try await open.get("7", in: "record") == pin)
        let pipe = Pipe()
        try pipe.fileHandleForWriting.write(contentsOf: Data("a 830572".utf8))
        try pipe.fileHandleForWriting.close()
        try await open.addDocument("document", from: pipe.fileHandleForReading.fileDescriptor)
        try pipe.fileHandleForReading.close()
        #expect(try await open.withDocument("document") { try await $0.read(2..<$0.info.size) } == pin)
        try await test.lock()
        #expect(try await open.currentState() == .locked)
    }

    /// The blocking form, which Swift may prefer for such closures, would not see the cancellation.
    @Test func closuresThatAwaitNothingStillGetTheAsyncForms() async throws {
        let open = try await vault.unlock(with: .password) { password }
        let account = try await Account(folder: test.folder, keystore: test.keystore)
        let calls: [@Sendable () async throws -> Void] = [
            { try await account.logIn { pin } },
            { try await account.stepUp { pin } },
            { try await account.enroll { try NewPIN(pin) } },
            { try await account.rotate { try NewPIN(pin) } },
            { try await account.changePassword(old: { password }, new: { password }) },
            { try await account.changePIN(old: { pin }, new: { try NewPIN(pin) }) },
            { try await vault.createLocal(password: { password }, keepRecoveryKey: { _ in }) },
            { try await vault.enroll(with: account) { _ in password } },
            { _ = try await vault.unlock(with: .password) { password } },
            { try await vault.addPIN(password: { password }, pin: { pin }) },
            { try await vault.addFingerprint { password } },
            { try await vault.changePassword(old: { password }, new: { password }) },
            { try await vault.recover(with: .pin, secret: { pin }, newPassword: { password }) },
            { try await vault.recover(with: .fingerprint, newPassword: { password }) },
            { try await vault.startAgain { _ in password } },
            { try await vault.rekey(password: { password }, keepRecoveryKey: { _ in }) },
            { _ = try await open.withDocument("a") { $0.info } },
        ]
        for call in calls {
            await expectCancellation {
                cancelThisTask()
                try await call()
            }
        }
    }

    @Test func aCancelledGuessIsNotCounted() async throws {
        let before = try await vault.status().factors
        await expectCancellation {
            _ = try await vault.unlock(with: .password) {
                cancelThisTask()
                return pin
            }
        }
        #expect(try await vault.status().factors == before)
    }

    @Test func cancellingWithdrawsThePromptAndDeletesTheNewKey() async throws {
        let before = try await test.keystore.keys().map(\.alias)
        test.answerPrompts(.ignore)
        let watch = try await test.keystore.watchPrompts()
        let task = Task { try await vault.addFingerprint { password } }
        guard case .opened(let prompt) = try await watch.next() else { throw KeystoreError.promptNotFound(id: "") }
        #expect(try await test.keystore.keys().count == before.count + 1)
        task.cancel()
        await #expect(throws: CancellationError.self) { try await task.value }
        #expect(try await watch.next() == .ended(id: prompt.id))
        #expect(try await test.keystore.keys().map(\.alias) == before)
        #expect(try await vault.status().factors.map(\.factor) == [.password, .recoveryKey])
    }

    @Test func aVaultWhoseMakingIsCancelledLeavesNothing() async throws {
        try await vault.logOut()
        await expectCancellation {
            try await vault.createLocal(insecureAllowSoftware: true) {
                password
            } keepRecoveryKey: { _ in
                cancelThisTask()
                try Task.checkCancellation()
            }
        }
        #expect(try await test.keystore.keys().isEmpty)
        #expect(try Files.list(vault.folder).isEmpty)
    }

    @Test func aChangePastItsLastCheckIsFinishedAndReported() async throws {
        let before = try await test.keystore.keys().map(\.alias)
        let task = Task { try await vault.rekey(password: { password }, keepRecoveryKey: { _ in cancelThisTask() }) }
        #expect(try await task.value.factor == .password)
        let after = try await test.keystore.keys().map(\.alias)
        #expect(after.count == 1 && after != before)
    }

    @Test func aCancelledDocumentIsNotKeptAndTheVaultStaysUnlocked() async throws {
        let open = try await vault.unlock(with: .password) { password }
        let endless = try Descriptor(opening: "/dev/zero")
        let (progress, report) = AsyncStream.makeStream(of: Int.self)
        let task = Task { try await open.addDocument("endless", from: endless.number) { report.yield($0) } }
        #expect(await progress.first { _ in true } == 65_536)
        task.cancel()
        await #expect(throws: CancellationError.self) { try await task.value }
        #expect(try await open.entries().isEmpty)
        #expect(try Files.list(vault.folder + "/documents").isEmpty)
    }

    @Test func aWaitForTheFoldersLockIsNotReportedAsBusy() throws {
        let holder = try Descriptor(opening: vault.folder)
        try #require(try holder.lock(waiting: .zero))
        let cancellation = Cancellation()
        cancellation.cancel()
        #expect(throws: CancellationError.self) { try Cancellation.using(cancellation) { try vault.claimKeys() } }
        withExtendedLifetime(holder) {}
    }
}

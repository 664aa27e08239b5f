import Foundation
import OfflineVault
import TestSupport
import Testing

private func bytes(_ text: String) -> SecretBytes { SecretBytes(copying: text.utf8) }

/// What only the library offers. The command's tests cover the rest.
@Suite(.serialized)
struct UnlockedVaultTests {
    let daemon: PrivateDaemon
    let keystore: Keystore
    let vault: Vault

    init() throws {
        daemon = try PrivateDaemon()
        keystore = try Keystore.connect(socket: daemon.socket)
        vault = try Vault(folder: daemon.folder.path + "/vault", keystore: keystore)
        try vault.createLocal(
            insecureAllowSoftware: true, password: { bytes("open sesame") }, keepRecoveryKey: { _ in })
    }

    func unlock(idle: Duration? = nil) throws -> UnlockedVault {
        try vault.unlock(with: .password, idleTimeout: idle) { bytes("open sesame") }
    }

    func add(_ text: String, as name: String, to open: UnlockedVault) throws {
        let source = URL(fileURLWithPath: daemon.folder.path + "/source")
        try Data(text.utf8).write(to: source)
        let input = try FileHandle(forReadingFrom: source)
        try open.addDocument(name, from: input.fileDescriptor)
        try input.close()
    }

    @Test func lockEndsEveryKindOfAccessToThatUnlockAlone() throws {
        let (open, other) = try (unlock(), unlock())
        try open.put(bytes("value"), as: "field", in: "record")
        open.lock()
        #expect(open.state == .locked)
        #expect(throws: VaultError.locked) { try open.get("field", in: "record") }
        #expect(throws: VaultError.locked) { try open.put(bytes("new"), as: "field", in: "record") }
        #expect(throws: VaultError.locked) { try open.remove("record") }
        #expect(throws: VaultError.locked) { try open.entries() }
        #expect(throws: VaultError.locked) { try open.readDocument("record", range: 0..<1) }
        #expect(throws: VaultError.locked) { try open.markSynchronised() }
        #expect(try other.get("field", in: "record") == bytes("value"))
    }

    /// SQLite's rebalancing leaves copies of rows between a leaf's cell pointers and its cells.
    @Test func noPageKeepsACopyOfARow() throws {
        let open = try unlock()
        for number in 0..<60 { try open.put(bytes("value"), as: "field", in: "record \(number)") }
        let file = try Array(Data(contentsOf: URL(fileURLWithPath: daemon.folder.path + "/vault/vault.db")))
        func number(at offset: Int) -> Int { Int(file[offset]) << 8 | Int(file[offset + 1]) }
        let leaves = stride(from: 0, to: file.count, by: number(at: 16)).filter { [10, 13].contains(file[$0]) }
        let unused = leaves.flatMap { file[($0 + 8 + 2 * number(at: $0 + 3))..<($0 + number(at: $0 + 5))] }
        #expect(Set(unused) == [0])
    }

    @Test func anIdleVaultLocksHoweverOftenItsStateIsRead() throws {
        let (patient, hasty) = try (unlock(), unlock(idle: .milliseconds(200)))
        #expect(eventually { hasty.state == .locked })
        #expect(throws: VaultError.locked) { try hasty.entries() }
        #expect(patient.state == .unlocked)
    }

    @Test func aDeviceLockOutlastsTheNextDeviceUnlock() throws {
        let open = try unlock()
        try keystore.lock()
        #expect(throws: VaultError.locked) { try open.entries() }
        try keystore.unlock()
        #expect(throws: VaultError.locked) { try open.entries() }
        #expect(try unlock().entries().isEmpty)
    }

    @Test func theEndOfTheDaemonLocks() throws {
        let open = try unlock()
        daemon.stop()
        #expect(eventually { open.state == .locked })
    }

    @Test func aBatchIsStoredWholeOrNotAtAll() throws {
        let open = try unlock()
        let batch = Dictionary(
            uniqueKeysWithValues: (0..<1500).map { ("\($0)", ["a": bytes("a\($0)"), "b": bytes("")]) })
        let faults = [
            ["bad\nname": ["a": bytes("")]], ["big": ["a": bytes(String(repeating: "x", count: 1 << 20 + 1))]],
        ]
        for fault in faults {
            #expect(throws: VaultError.self) { try open.put(batch.merging(fault) { $1 }) }
            #expect(try open.entries().isEmpty)
        }
        try open.put(batch)
        try open.put(["7": ["b": bytes("later")]])
        #expect(try open.entries().map(\.name) == batch.keys.sorted())
        #expect(try ["a", "b"].map { try open.get($0, in: "7") } == [bytes("a7"), bytes("later")])
    }

    @Test func spellingsOfOneTextAreOneNameAndLookalikesAreNot() throws {
        let open = try unlock()
        let spellings = ["\u{1EC7}K", "e\u{323}\u{302}K", "\u{EA}\u{323}\u{212A}"]
        for (number, name) in spellings.enumerated().reversed() {
            try open.put(bytes("\(number)"), as: name, in: name)
            for other in spellings { #expect(try open.get(other, in: other) == bytes("\(number)")) }
            try add("text", as: "document \(name)", to: open)
        }
        #expect(try open.entries().count == 2)
        #expect(try open.fields(in: spellings[0]).count == 1)
        try open.put(["\u{FB01}": ["a": bytes("")], "fi": ["a": bytes("")]])
        try open.remove(spellings[1])
        #expect(try open.entries().count == 3)
    }

    @Test func anOpenDocumentStaysOneVersion() throws {
        let open = try unlock()
        try add("first", as: "document", to: open)
        try open.withDocument("document") { document in
            #expect(try document.read(0..<2) == bytes("fi"))
            try add("the second", as: "document", to: open)
            #expect(try document.read(2..<document.info.size) == bytes("rst"))
        }
        #expect(try open.readDocument("document", range: 0..<3) == bytes("the"))
    }

    @Test func aLockEndsADocumentThatIsBeingReadOrAdded() throws {
        let (text, copy) = (String(repeating: "x", count: 4 << 16), daemon.folder.path + "/copy")
        try add(text, as: "document", to: unlock())
        let (reader, writer, holder) = try (unlock(), unlock(), unlock())
        try Data().write(to: URL(fileURLWithPath: copy))
        let output = try FileHandle(forUpdating: URL(fileURLWithPath: copy))
        #expect(throws: VaultError.locked) {
            try reader.readDocument("document", to: output.fileDescriptor) { _ in reader.lock() }
        }
        #expect(try output.offset() == 1 << 16)
        try output.seek(toOffset: 0)
        #expect(throws: VaultError.locked) {
            try writer.addDocument("document", from: output.fileDescriptor) { _ in writer.lock() }
        }
        try holder.withDocument("document") { document in
            #expect(document.info.size == text.utf8.count)
            holder.lock()
            #expect(throws: VaultError.locked) { try document.read(0..<1) }
        }
    }

    @Test func aTransferThatStallsLetsTheVaultGoIdle() throws {
        let pipe = Pipe()
        #expect(throws: VaultError.locked) {
            try unlock(idle: .milliseconds(200)).addDocument("document", from: pipe.fileHandleForReading.fileDescriptor)
        }
        try pipe.fileHandleForWriting.close()
    }

    @Test func pagesAreInOrderAndSurviveChangesBetweenThem() throws {
        let open = try unlock()
        let names = (0..<4200).map { "\($0.isMultiple(of: 9) ? "git/" : "")\($0)" }.sorted()
        try open.put(Dictionary(uniqueKeysWithValues: names.map { ($0, [:]) }))
        var listed: [String] = []
        try open.forEachPage { page in
            if listed.isEmpty { try open.remove(names[4000]) }
            listed += page.map(\.name)
        }
        #expect(listed == names.filter { $0 != names[4000] })
    }

    @Test func anUnlockThatAChangeOvertakesMeetsTheNewState() throws {
        let password = { bytes("open sesame") }
        try unlock().put(bytes("value"), as: "field", in: "record")
        func overtaken(by change: () throws -> Void) throws -> UnlockedVault {
            try vault.unlock(with: .password) {
                try change()
                return password()
            }
        }
        let open = try overtaken { try vault.rekey(password: password) { _ in } }
        #expect(try open.get("field", in: "record") == bytes("value"))
        #expect(throws: VaultError.wrongSecret(.password, attemptsLeft: 9)) {
            try overtaken { try vault.changePassword(old: password) { bytes("close barley") } }
        }
        #expect(throws: VaultError.notEnrolled) { try overtaken(by: vault.logOut) }
    }

    @Test func aSecretThatAThiefTriesFirstIsRefused() throws {
        let password = { bytes("open sesame") }
        for pin in ["000000", "123456", "251287", "\u{FF11}\u{FF12}3456", String(repeating: "12", count: 50)] {
            let error = #expect(throws: VaultError.self) { try vault.addPIN(password: password) { bytes(pin) } }
            #expect(error?.description.contains("too easy") == true)
        }
        for new in ["Password1", "12345678"] {
            let error = #expect(throws: VaultError.self) { try vault.changePassword(old: password) { bytes(new) } }
            #expect(error?.description.contains("too easy") == true)
        }
        #expect(try vault.status().factors.map(\.factor) == [.password, .recoveryKey])
    }

    @Test func onlyMarkSynchronisedMakesDataLookFresh() throws {
        let open = try unlock()
        try open.put(bytes("value"), as: "field", in: "record")
        #expect(try vault.status().lastSynchronised == nil)
        let before = time(nil)
        try open.markSynchronised()
        let status = try vault.status()
        #expect(try #require(status.lastSynchronised) >= before)
        #expect(status.lastChecked == nil)
    }

    @Test func aRangeReadsWithoutTheRestOfItsDocument() throws {
        let (open, chunk) = (try unlock(), 65_536)
        let content = (0..<3 * chunk + 100).map { UInt8($0 % 251) }
        let source = URL(fileURLWithPath: daemon.folder.path + "/source")
        try Data(content).write(to: source)
        let input = try FileHandle(forReadingFrom: source)
        try open.addDocument("document", from: input.fileDescriptor)
        try input.close()
        func check(_ ranges: Range<Int>...) throws {
            for range in ranges {
                #expect(try open.readDocument("document", range: range) == SecretBytes(copying: content[range]))
            }
        }
        try check(0..<0, 0..<1, chunk - 1..<chunk + 1, 5..<3 * chunk + 5, content.indices)
        for range in [-1..<1, 0..<content.count + 1, Int.max - 1..<Int.max] {
            let error = #expect(throws: VaultError.self) { try open.readDocument("document", range: range) }
            if case .invalidArgument = error { continue }
            Issue.record("\(range) gave \(String(describing: error))")
        }

        let documents = URL(fileURLWithPath: vault.folder + "/documents")
        let file = try #require(
            FileManager.default.contentsOfDirectory(at: documents, includingPropertiesForKeys: nil).first)
        var sealed = try Data(contentsOf: file)
        sealed[chunk + chunk / 2] ^= 1
        try sealed.write(to: file)
        try check(0..<chunk, 2 * chunk..<content.count)
        #expect(throws: VaultError.damaged(reason: "a document was changed or cut short")) {
            try open.readDocument("document", range: chunk..<chunk + 1)
        }
    }
}

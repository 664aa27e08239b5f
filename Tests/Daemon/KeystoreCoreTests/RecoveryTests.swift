import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystorePolicyFiles
import SecretMemory
import TestSupport
import Testing

@testable import KeystoreCore

struct Kit {
    var head: KitHead
    var lines: [String]
}

extension Bench {
    @discardableResult
    func createRecoverable(
        _ alias: String, _ policy: Policy = Policy(), type: KeyType = .p256, level: KeyLevel? = nil, pin: String? = nil,
        as owner: Owner = .user(uid)
    ) throws -> Key {
        try core.keys.create(
            request([
                "alias": alias, "algorithm": type, "policy": policy, "securityLevel": level, "pin": pin.map(secret),
                "recoverable": true,
            ]), in: call(owner))
    }

    func newCode(_ passcode: String? = nil, as owner: Owner = .user(uid)) throws -> RecoveryCode {
        try core.passcodes.newCode(request(["passcode": passcode.map(secret)]), in: call(owner))
    }

    func head(of owner: Owner = .user(uid)) throws -> KitHead { try #require(core.kits.state(in: call(owner)).head) }

    func export(as owner: Owner = .user(uid)) throws -> Kit {
        var kit = Kit(head: try head(of: owner), lines: [])
        var after: Bytes?
        repeat {
            let page = try core.kits.export(request(["head": kit.head, "after": after]), in: call(owner))
            kit.lines += page.lines
            after = page.next
        } while after != nil
        return kit
    }

    @discardableResult
    func restore(_ kit: Kit, _ code: RecoveryCode, dryRun: Bool = false, as owner: Owner = .user(uid)) throws
        -> RestoreReport
    {
        var report = RestoreReport()
        for start in stride(from: 0, to: kit.lines.count, by: 100) {
            let lines = Array(kit.lines[start...].prefix(100))
            report.add(
                try core.restorer.restore(
                    request([
                        "recoveryCode": code, "head": kit.head, "lines": lines, "after": report.next, "dryRun": dryRun,
                    ]),
                    in: call(owner)))
        }
        return report
    }

    func sql(_ statement: SQL) throws { try core.store.write(for: .user(0)) { _ = try $0.database.execute(statement) } }
}

extension RestoreReport {
    /// The names that were restored, present, failed and left behind.
    var names: [[String]] { [restored, present, failed, leftBehind].map { $0.map(\.name).sorted() } }
}

struct RecoveryTests {
    private let old: Bench
    private let new: Bench
    private let byFinger = Policy(authentication: Authentication([.fingerprint]))

    init() throws {
        old = try Bench(.file)
        new = try Bench(.file)
    }

    @Test(arguments: KeyType.allCases)
    func aKeyComesBackAsItWasForAnotherUID(type: KeyType) throws {
        let code = try old.newCode()
        try old.createRecoverable("first", type: type)
        try old.setAttributes(["a": "b"], of: "first")
        try old.rename("first", to: "key")
        var key = try old.restrict("key", to: Policy(accessibility: .whenUnlocked))
        let report = try new.restore(old.export(), code, as: .user(7))
        #expect(report.names == [["key"], [], [], []] && report.isComplete)
        key.owner = "uid:7"
        key.origin = .restored
        #expect(try new.core.keys.key(request(["alias": "key"]), in: new.call(.user(7))) == key)
    }

    @Test func aNewCodeCoversWhatWasMadeBeforeItBehindEveryGate() throws {
        try old.setPasscode("passcode")
        try old.setSecret(
            "asks", "one", Policy(accessibility: .whenUnlocked, authentication: Authentication([.passcode])))
        try old.setSecret("asks", "two")
        try old.setSecret("plain", "one")
        try old.setSecret("plain", "two")
        try old.setSecret("local", recoverable: false)
        let key = try old.createRecoverable("key")
        try old.create("bound")
        try old.restart()
        #expect(invalidParameter { _ = try old.newCode() } == "passcode")
        #expect(failure { _ = try old.newCode("another") } == .wrongPasscode(attemptsLeft: 9))
        let code = try old.newCode("passcode")
        #expect(try old.state().locked && old.value("plain") == "two")

        try new.setPasscode("new passcode")
        #expect(try new.restore(old.export(), code).names == [["asks", "key", "plain"], [], [], ["bound", "local"]])
        #expect(try new.secrets() == old.secrets().filter(\.recoverable))
        #expect(try [new.value("plain"), new.value("plain", previous: true)] == ["two", "one"])
        try new.sign(with: key)
        #expect(failure { _ = try new.value("asks", ask: false) } == .authenticationRequired(methods: [.passcode]))
        try new.withPrompter(answering: "new passcode") { [new] in
            let value = try new.value("asks", previous: true)
            #expect(value == "one")
        }
    }

    @Test func aCodeResetsThePasscodeAndTheOldOneOpensOnlyOlderKits() throws {
        let first = try #require(try old.setPasscode("passcode", isLogin: true))
        try old.setSecret("a")
        let older = try old.export()
        let second = try old.newCode("passcode")
        #expect(try old.state().followsLogin == .active)
        #expect(failure { try old.setPasscode("thief's", code: first) } == .wrongRecoveryCode)
        #expect(failure { try old.restore(old.export(), first) } == .wrongRecoveryCode)
        #expect(try old.restore(older, first).names == [[], ["a"], [], []])
        #expect(try old.export().head.id == older.head.id)
        #expect(try old.setPasscode("another", current: "passcode") == nil)
        #expect(try old.restore(old.export(), second).names == [[], ["a"], [], []])
        let third = try #require(try old.setPasscode("a third", code: second))
        #expect(try old.restore(old.export(), third).names == [[], ["a"], [], []])
    }

    @Test func copiesFollowEveryChangeWhileLocked() throws {
        let code = try #require(try old.setPasscode("passcode"))
        try old.restart()
        var heads = [try old.head()]
        let changes: [() throws -> Void] = [
            { try old.setSecret("gone") }, { try old.deleteSecret("gone") }, { try old.createRecoverable("key") },
            { try old.create("bound") }, { try old.rename("bound", to: "moved") },
            { try old.setSecret("open", "one", Policy(accessibility: .always)) }, { try old.setSecret("open", "two") },
            { try old.setSecret("open", "three") }, { try old.setSecret("open", nil, attributes: ["a": "b"]) },
        ]
        for change in changes {
            try change()
            #expect(try old.head().isLater(than: #require(heads.last)))
            heads.append(try old.head())
        }
        _ = try old.value("open")
        #expect(try old.head() == heads.last)
        let own = try #require(try new.setPasscode("new passcode"))
        #expect(try new.restore(old.export(), code).names == [["key", "open"], [], [], ["moved"]])
        #expect(try [new.value("open"), new.value("open", previous: true)] == ["three", "two"])
        #expect(try new.secrets(with: ["a": "b"]).map(\.name) == ["open"])
        #expect(try new.restore(new.export(), own).names == [[], ["key", "open"], [], []])
    }

    @Test func whatACopyWouldEscapeIsRefused() throws {
        let terms = LeaseTerms(issuer: try PrivateKey(generatingOn: .p256).publicKey.der, subject: "s")
        try old.createRecoverable("key")
        for policy in [
            Policy(pinAttempts: 3), Policy(maxUses: 1), Policy(pcrs: [7]), Policy(lease: terms),
            Policy(authentication: Authentication([.presence, .polkit])),
        ] {
            let pin = policy.pinAttempts.map { _ in "2468" }
            #expect(invalidParameter { try old.createRecoverable("a", policy, pin: pin) } == "recoverable")
            #expect(invalidParameter { try old.restrict("key", to: policy, pin: pin) } == "policy")
        }
        #expect(invalidParameter { try old.createRecoverable("a", level: .tpm) } == "recoverable")
        #expect(try !old.create("plain").recoverable)
        let attesting = failure {
            _ = try old.core.attester.attestX509(request(["alias": "key", "challenge": Bytes([1])]), in: old.call())
        }
        #expect(attesting == .unsupported(what: "evidence for a recoverable key"))
    }

    @Test func aRefusedRestoreAndADryRunChangeNothing() throws {
        let code = try #require(try old.setPasscode("passcode"))
        try old.setSecret("a")
        let kit = try old.export()
        #expect(failure { try new.restore(kit, code) } == .passcodeNotSet)
        var weakened = kit
        weakened.head = KitHead(
            id: kit.head.id, changed: kit.head.changed, revision: kit.head.revision, hasPasscode: false,
            recipient: kit.head.recipient)
        weakened.head.tag = kit.head.tag
        #expect(failure { try new.restore(weakened, code) } == .kitDamaged)
        try new.setPasscode("new passcode")
        let head = try new.head()
        #expect(failure { try new.restore(kit, .random()) } == .wrongRecoveryCode)
        #expect(try new.restore(kit, code, dryRun: true).names == [["a"], [], [], []])
        #expect(try new.secrets().isEmpty && new.head() == head && new.core.kits.state(in: new.call()).restored.isEmpty)
    }

    @Test func nothingIsOverwrittenAndARestrictedKeyDoesNotReturnLooser() throws {
        let code = try old.newCode()
        for name in ["free", "taken"] {
            try old.setSecret(name, "old")
            try old.createRecoverable(name)
        }
        new.machine.state.withLock { $0.wall += 1 }
        try new.setSecret("taken", "mine")
        let mine = try new.create("taken")
        let kit = try old.export()
        #expect(try new.restore(kit, code).names == [["free", "free"], [], ["taken", "taken"], []])
        #expect(try new.value("taken") == "mine" && new.key("taken") == mine)
        try new.rename("free", to: "moved")
        try new.restrict("moved", to: Policy(accessibility: .whenUnlocked))
        try new.delete("taken")
        #expect(try new.restore(kit, code).names == [["taken"], ["free", "free"], ["taken"], []])
        #expect(try new.core.kits.state(in: new.call()).restored.isEmpty)

        let (third, own) = (try Bench(.file), try new.newCode())
        try third.restore(new.export(), own)
        #expect(try third.restore(kit, code).restored.isEmpty)
        try old.rename("free", to: "moved")
        #expect(try old.restore(kit, code).restored.isEmpty)
    }

    @Test func aGateOrAPolicyThatThisMachineLacksFailsThatRecordAlone() throws {
        let code = try old.newCode()
        try old.createRecoverable("finger", byFinger)
        try old.setSecret("always", "v", Policy(accessibility: .always))
        try old.setSecret("plain")
        let kit = try old.export()
        let strict = try Bench(.file) { $0.requirements.accessibility = .afterFirstUnlock }
        strict.machine.state.withLock { $0.prints = [] }
        #expect(try strict.restore(kit, code).names == [["plain"], [], ["always", "finger"], []])
        strict.machine.state.withLock { $0.prints = [9] }
        #expect(try strict.restore(kit, code).names == [["finger"], ["plain"], ["always"], []])
        #expect(try strict.record("finger").facts.prints == [9])

        let chipOnly = try Bench(.file) { $0.requirements.securityLevel = .tpm }
        #expect(try chipOnly.restore(kit, code).failed.count == 3)
        guard case .permissionDenied = failure(of: { try chipOnly.createRecoverable("a") }) else {
            throw KeystoreError.cancelled
        }
    }

    @Test func aFingerThatWasLostStaysLostAndAnInvalidatedRecordHasNoCopy() throws {
        let code = try old.newCode()
        let both = try old.createRecoverable("both", Policy(authentication: Authentication([.fingerprint, .presence])))
        let only = try old.createRecoverable("only", byFinger)
        old.machine.state.withLock { $0.prints = [2] }
        for key in [both, only] { #expect(failure { try old.sign(with: key) } != nil) }
        let kit = try old.export()
        #expect(kit.lines.map { $0.split(separator: " ").count }.sorted() == [2, 2, 3])
        #expect(try new.restore(kit, code).names == [["both"], [], [], ["only"]])
        #expect(try new.key("both").lostMethods == [.fingerprint])
    }

    @Test func appsGoWithTheirUserAndServicesWithRoot() throws {
        let name = try #require(Owner.Name("web"))
        let (app, unit) = (Owner.app(0, id: name), Owner.unit(name))
        try old.setSecret("unit's", as: unit)
        let (code, other) = (try old.newCode(as: .user(0)), try old.newCode())
        try old.createRecoverable("app's", as: app)
        let kit = try old.export(as: .user(0))
        #expect(try new.restore(old.export(), other).names == [[], [], [], []])
        let report = try new.restore(kit, code)
        #expect(report.restored.map(\.owner) == ["uid:1000/app:web"] && report.failed.map(\.name) == ["unit's"])
        #expect(
            try new.restore(kit, code, as: .user(0)).restored.map(\.owner).sorted() == ["uid:0/app:web", "unit:web"])
        #expect(try new.value("unit's", as: unit) == "value")
        let calls: [(Owner) throws -> Void] = [
            { _ = try old.newCode(as: $0) }, { try old.restore(kit, code, as: $0) },
            { _ = try old.core.kits.export(request(["head": kit.head]), in: old.call($0)) },
            { _ = try old.core.kits.find(request(["recoveryCode": code, "heads": [kit.head]]), in: old.call($0)) },
        ]
        for call in calls {
            for owner in [app, unit] {
                #expect(failure { try call(owner) }?.description.hasPrefix("Permission") == true)
            }
        }
        _ = try old.core.administration.purge(request(["owner": unit]), in: old.call(.user(0)))
        #expect(try old.restore(old.export(as: .user(0)), code, as: .user(0)).names == [[], ["app's"], [], []])
    }

    @Test func noChangeToAKitPassesAndEachCostsOneRecordAtMost() throws {
        let code = try old.newCode()
        for name in ["a", "b", "c"] { try old.setSecret(name) }
        let kit = try old.export()
        var random = SeededGenerator(seed: 19)
        for _ in 0..<200 {
            var changed = kit
            let line = random.number(below: kit.lines.count)
            var bytes = Array(kit.lines[line].utf8)
            bytes[random.number(below: bytes.count)] ^= 1 << random.number(below: 7)
            changed.lines[line] = String(decoding: bytes, as: UTF8.self)
            let report = try new.restore(changed, code, dryRun: true)
            #expect(!report.isComplete && report.restored.count >= 2)
        }
        for lines in [kit.lines.dropFirst(), kit.lines.dropLast(), kit.lines.prefix(1) + kit.lines] {
            #expect(try !new.restore(Kit(head: kit.head, lines: Array(lines)), code, dryRun: true).isComplete)
        }
        let words = kit.lines.prefix(2).map { $0.split(separator: " ") }
        let swapped = Kit(head: kit.head, lines: ["copy \(words[0][1]) \(words[1][2])"])
        #expect(try new.restore(swapped, code).names.map(\.count) == [0, 0, 1, 0])
    }

    @Test func aDamagedCopyIsNeverVouchedForAndANewCodeMendsIt() throws {
        _ = try old.newCode()
        try old.createRecoverable("key")
        try old.sql("UPDATE copies SET value = zeroblob(200)")
        try old.rename("key", to: "moved")
        #expect(failure { _ = try old.export() } == Problem.damagedCopy)
        let code = try old.newCode()
        #expect(try new.restore(old.export(), code).names == [["moved"], [], [], []])
    }

    @Test func limitsHoldInsideOneRestoreAndADryRunLeavesNoCount() throws {
        let code = try old.newCode()
        for number in 0..<260 { try old.setSecret("\(number)", "v", Policy(accessibility: .always)) }
        let kit = try old.export()
        let small = try Bench(.file) { $0.maxKeys = 80 }
        #expect(
            try small.restore(Kit(head: kit.head, lines: Array(kit.lines.prefix(100))), code, dryRun: true).names.map(
                \.count) == [80, 0, 20, 0])
        let report = try small.restore(kit, code)
        #expect(report.names.map(\.count) == [80, 0, 180, 0] && report.isComplete)
    }

    @Test func theLatestOfStoresAndKitsIsTaken() throws {
        let code = try old.newCode()
        let earlier = try old.head()
        try old.setSecret("a")
        let head = try old.head()
        try old.stores.reset(for: caller(.user(0)))
        func find(_ heads: [KitHead], _ code: RecoveryCode) throws -> KitSource {
            try old.core.kits.find(request(["recoveryCode": code, "heads": heads]), in: old.call(.user(7)))
        }
        let own = try old.newCode()
        let source = try find([earlier, head, old.head()], code)
        #expect(source.head == head && source.setAside != nil)
        #expect(try find([earlier, old.head()], own).setAside == nil)
        #expect(failure { _ = try find([earlier], .random()) } == .wrongRecoveryCode)
        func export(from store: String?, _ code: RecoveryCode) throws -> KitPage {
            try old.core.kits.export(request(["head": head, "setAside": store, "recoveryCode": code]), in: old.call())
        }
        #expect(failure { _ = try export(from: source.setAside, own) } == .wrongRecoveryCode)
        #expect(invalidParameter { _ = try export(from: "\(source.setAside ?? "")/..", code) } == "setAside")
        #expect(try old.restore(Kit(head: head, lines: export(from: source.setAside, code).lines), code).isComplete)
        #expect(try old.value("a") == "value")
        try old.restore(old.export(), own)
        #expect(try old.core.kits.state(in: old.call()).restored == [head])
        #expect(try old.core.kits.state(in: old.call(.user(7))).setAside == 0)
    }
}

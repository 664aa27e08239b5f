import KeystoreAPI
import Testing

@testable import KeystoreCore

struct RevocationTests {
    let bench: Bench
    let root: Request

    init() throws {
        bench = try Bench(.file)
        root = try bench.request(.user(0))
    }

    @Test(arguments: ["new code", "recovery", "new passcode"])
    func whatWasReplacedOpensNoLaterKeyWithItsOldRecord(change: String) throws {
        let oldCode = try #require(try bench.setPasscode("old passcode"))
        let earlier = try bench.create("earlier")
        let oldRecord = try #require(try bench.custodian.store.read(for: root.owner) { try $0.user(Bench.uid) })
        let proof: PasscodeChange.Proof =
            try change == "recovery" ? .recoveryCode(oldCode) : .passcode(bench.secret("old passcode"))
        let code = try bench.setPasscode("new passcode", proof: proof, newCode: change == "new code") ?? oldCode
        let later = try bench.create("later")

        try bench.restart()
        try bench.setPasscode("third passcode", proof: .recoveryCode(code))
        for key in [earlier, later] { try bench.sign(with: key) }

        try bench.custodian.store.write(for: root.owner) { try $0.save(oldRecord) }
        try bench.restart()
        try bench.unlock("old passcode")
        #expect(failure { try bench.sign(with: later) } == .keyInvalidated(alias: "later", reason: .damaged))
    }

    private func isAdmitted(as name: String?, _ owner: String = "uid:1000") throws -> Bool {
        bench.machine.state.withLock { $0.accounts[Bench.uid] = name }
        let caller = try bench.request(#require(Owner(owner))).caller
        return failure { _ = try bench.keeper.custodian(for: caller) } == nil
    }

    @Test(arguments: ["a key", "an app's key", "a passcode"], ["alice", nil])
    func aNewAccountGetsNothingOfTheOneBefore(stored: String, first: String?) throws {
        #expect(try isAdmitted(as: "nothing is stored yet") && isAdmitted(as: first))
        if stored == "a passcode" {
            try bench.setPasscode("passcode")
        } else {
            let owner = try #require(Owner(stored == "a key" ? "uid:1000" : "uid:1000/app:a"))
            try bench.create("key", Policy(accessibility: .always), as: owner)
        }
        for _ in 0..<2 {
            #expect(try !isAdmitted(as: "bob") && !isAdmitted(as: "bob", "uid:1000/app:a"))
            #expect(try isAdmitted(as: first) && isAdmitted(as: nil))
            try bench.restart()
        }
        try bench.custodian.purge(.user(Bench.uid), for: root)
        #expect(try isAdmitted(as: "bob"))
    }

    @Test func onlyRootLetsARenamedAccountKeepItsKeys() throws {
        #expect(try isAdmitted(as: "alice"))
        let key = try bench.create("key")
        #expect(try !isAdmitted(as: "alicia"))
        #expect(failure { try bench.custodian.adopt(.user(Bench.uid), for: bench.request()) } != nil)
        try bench.custodian.adopt(.user(Bench.uid), for: root)
        #expect(try isAdmitted(as: "alicia") && !isAdmitted(as: "alice"))
        try bench.sign(with: key)
    }
}

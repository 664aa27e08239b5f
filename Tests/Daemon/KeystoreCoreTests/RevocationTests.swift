import KeystoreAPI
import Testing

@testable import KeystoreCore

struct RevocationTests {
    let bench: Bench
    let root: Call

    init() throws {
        bench = try Bench(.file)
        root = bench.call(.user(0))
    }

    @Test(arguments: ["new code", "recovery", "new passcode"])
    func whatWasReplacedOpensNoLaterKeyWithItsOldRecord(change: String) throws {
        let oldCode = try #require(try bench.setPasscode("old passcode"))
        let earlier = try bench.create("earlier")
        let oldRecord = try #require(try bench.core.store.read(for: .user(0)) { try $0.user(Bench.uid) })
        let code =
            try change == "recovery"
            ? bench.setPasscode("new passcode", code: oldCode)
            : bench.setPasscode("new passcode", current: "old passcode", newCode: change == "new code") ?? oldCode
        let later = try bench.create("later")

        try bench.restart()
        try bench.setPasscode("third passcode", code: code)
        for key in [earlier, later] { try bench.sign(with: key) }

        try bench.core.store.write(for: .user(0)) { try $0.save(oldRecord) }
        try bench.restart()
        try bench.unlock("old passcode")
        #expect(failure { try bench.sign(with: later) } == .keyInvalidated(alias: "later", reason: .damaged))
    }

    private func isAdmitted(as name: String?, _ owner: String = "uid:1000") throws -> Bool {
        bench.machine.state.withLock { $0.accounts[Bench.uid] = name }
        let caller = try caller(#require(Owner(owner)))
        return failure { _ = try bench.stores.core(for: caller) } == nil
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
        #expect(try bench.core.administration.purge(.owner(.user(Bench.uid)), in: root))
        #expect(try !bench.core.administration.purge(.owner(.user(Bench.uid)), in: root))
        #expect(try isAdmitted(as: "bob"))
    }

    @Test func onlyRootLetsARenamedAccountKeepItsKeys() throws {
        #expect(try isAdmitted(as: "alice"))
        #expect(
            failure { try bench.core.administration.adopt(request(["owner": "uid:1000"]), in: root) }
                == .invalidParameter(parameter: "owner", reason: "has nothing in the store"))
        let key = try bench.create("key")
        #expect(try !isAdmitted(as: "alicia"))
        #expect(failure { try bench.core.administration.adopt(request(["owner": key.owner]), in: bench.call()) } != nil)
        try bench.core.administration.adopt(request(["owner": key.owner]), in: root)
        #expect(try isAdmitted(as: "alicia") && !isAdmitted(as: "alice"))
        try bench.sign(with: key)
    }
}

import KeystoreAPI
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct KeyWatchersTests {
    private func news(on bench: Bench, under prefix: String? = nil, during body: () throws -> Void) throws -> [String] {
        var lines: [String] = []
        try bench.core.keys.watch(request(["prefix": prefix]), in: bench.call()) { news in
            try body()
            lines = try news.take().map { "\($0.kind) \($0.alias)" }
        }
        return lines
    }

    @Test func aWatcherHearsOfEachChangeUnderItsPrefixAndOfNothingElse() throws {
        let bench = try Bench(.file)
        let lines = try news(on: bench, under: "ssh/") {
            try bench.sign(with: bench.create("ssh/a"))
            try bench.create("ssh")
            try bench.create("ssh/theirs", as: .user(1001))
            try bench.create("ssh/app", as: #require(Owner("uid:1000/app:a")))
            #expect(failure { try bench.create("ssh/a") } != nil)
            try bench.setAttributes(["a": "b"], of: "ssh/a")
            try bench.rename("ssh/a", to: "ssh/b")
            try bench.rename("ssh/b", to: "b")
            try bench.rename("b", to: "ssh/c")
            let key = try bench.restrict("ssh/c", to: Policy(pinAttempts: 1), pin: "1234")
            #expect(failure { try bench.sign(with: key, pin: "0000") } != nil)
            try bench.delete("ssh/c")
        }
        #expect(
            lines == [
                "made ssh/a", "changed ssh/a", "renamedFrom ssh/a", "renamedTo ssh/b", "renamedFrom ssh/b",
                "renamedTo ssh/c", "changed ssh/c", "changed ssh/c", "deleted ssh/c",
            ])
        #expect(try bench.core.store.watchers.owners == [])
    }

    @Test func aPurgeNamesEachKey() throws {
        let bench = try Bench(.file)
        for alias in ["a", "b"] { try bench.create(alias) }
        let lines = try news(on: bench) {
            _ = try bench.core.administration.purge(request(["owner": "uid:1000"]), in: bench.call(.user(0)))
        }
        #expect(lines == ["deleted a", "deleted b"])
    }

    @Test func aWatcherThatFallsBehindIsToldSo() throws {
        let watchers = KeyWatchers()
        let name = try RecordName(owner: .user(1), alias: #require(Alias("key")))
        try watchers.watch(name.owner, under: "") { news in
            for _ in 0..<5000 { watchers.tell(.changed, name) }
            let told = try news.take()
            #expect(told.count == 4096)
            watchers.tell(.deleted, name)
            #expect(failure { _ = try news.take() } == .limitExceeded(what: "unread changes to keys", limit: 4096))
        }
    }

    @Test func closingTheStoreEndsAWatch() throws {
        let bench = try Bench(.file)
        #expect(failure { _ = try news(on: bench) { bench.stop() } } == Problem.closed)
    }
}

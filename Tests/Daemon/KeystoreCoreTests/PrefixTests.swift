import KeystoreAPI
import KeystoreDatabase
import Testing

@testable import KeystoreCore

struct PrefixTests {
    @Test func aPrefixSelectsByBytesFromAnyStart() throws {
        let bench = try Bench(.file)
        let aliases = [
            "a", "a%", "a.", "a/", "a/b", "a/~", "a/\u{10FFFF}", "a/\u{10FFFF}z", "a0", "A/", "a_", "e", "e\u{301}",
            "\u{e9}", "\u{7FF}", "\u{800}", "\u{10FFFF}",
        ].sorted { $0.utf8.lexicographicallyPrecedes($1.utf8) }
        for alias in aliases { try bench.create(alias, type: .aes256) }
        for prefix in aliases + ["", "b", "a\u{0}"] {
            for after in aliases + [""] {
                let expected = aliases.filter {
                    $0.utf8.starts(with: prefix.utf8) && after.utf8.lexicographicallyPrecedes($0.utf8)
                }
                let page = try bench.list(prefix: prefix, after: after, limit: 2)
                #expect(page.keys.map { Array($0.alias.utf8) } == expected.prefix(2).map { Array($0.utf8) })
                #expect((page.next != nil) == (expected.count > 2))
            }
        }
    }

    @Test func sqliteSeeksToBothEndsOfTheRange() throws {
        let range = AliasRange(prefix: "a/", after: "a/b")
        let bench = try Bench(.file)
        defer { bench.stop() }
        let plan = try bench.core.store.read(for: .user(0)) {
            try $0.database.rows("EXPLAIN QUERY PLAN SELECT facts FROM keys WHERE owner = 'x' AND \(range.condition)")
        }
        #expect(plan.first?.text(3)?.hasSuffix("(owner=? AND alias>? AND alias<?)") == true)
    }
}

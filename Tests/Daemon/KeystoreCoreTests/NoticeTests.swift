import KeystoreAPI
import KeystoreJSON
import Testing

@testable import KeystoreCore

struct NoticeTests {
    @Test(arguments: [("yes", 1), (" Yes\r", 1), ("no", 0)], [Accessibility.always, .afterFirstUnlock])
    func aPrompterIsToldOfTheUseOfAKeyThatAsksForIt(setting: (String, Int), accessibility: Accessibility) throws {
        let bench = try Bench(.file)
        let key = try bench.create("key", Policy(accessibility: accessibility, maxUses: 1))
        _ = try bench.core.keys.setAttributes(
            request(["alias": "key", "attributes": ["notify": setting.0]]), in: bench.call())
        try Crowd.watching(bench) { crowd in
            #expect(try crowd.sign(with: key, requester: 7).failure == nil)
            let notices = try crowd.backlog().compactMap { if case .used(let notice) = $0 { notice } else { nil } }
            #expect(notices.count == setting.1)
            #expect(notices.allSatisfy { $0.alias == "key" && $0.operation == "sign" && $0.requester == 7 })
            #expect(try crowd.sign(with: key).failure != nil)
            #expect(try crowd.backlog().isEmpty)
        }
    }
}

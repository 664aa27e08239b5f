import KeystoreAPI
import Testing

@testable import KeystoreCommands

private func use(of alias: String) -> Wording {
    let notice = Prompt(id: "", caller: "", alias: alias, operation: "sign", reason: "mine", methods: [])
    return Wording(notice, from: Provenance(caller: .program(name: "cron")), asking: nil)
}

@Test func aThousandUsesMakeOneNoticeASecond() {
    var notices = UseNotices()
    var told: [UseNotices.Notice] = []
    for millisecond in 0...3000 {
        notices.add(use(of: "k"))
        if let notice = notices.take(at: .milliseconds(millisecond)) { told.append(notice) }
    }
    #expect(told.map(\.count) == [1, 1000, 1000, 1000])
    #expect(notices.due == nil)
    #expect(
        told.last?.lines.map(\.plain) == [
            "cron used a key to sign data.", "At least 1000 times.", "Key: k.", "In its own words: \"mine\"",
        ])
}

@Test func aFloodOfOneUseDoesNotHideAnother() {
    var notices = UseNotices()
    for alias in Array(repeating: "busy", count: 100) + ["rare", "busy"] { notices.add(use(of: alias)) }
    #expect(notices.take(at: .zero)?.count == 101)
    notices.add(use(of: "busy"))
    #expect(notices.take(at: .seconds(1))?.wording == use(of: "rare"))
}

@Test func usesForWhichThereIsNoRoomAreStillMentioned() {
    var notices = UseNotices()
    for number in 0..<1000 { notices.add(use(of: "k\(number)")) }
    let told = (0..<1000).compactMap { notices.take(at: .seconds($0)) }
    #expect(told.count == UseNotices.limit)
    #expect(told.last?.lines.map(\.plain).contains("There were other uses too: see keystorectl audit.") == true)
}

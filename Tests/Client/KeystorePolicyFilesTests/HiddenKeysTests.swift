import Testing

@testable import KeystorePolicyFiles

private func warning(_ match: AppRule.Match, ownersWithKeys: Set<String>) throws -> String? {
    let running = [HiddenKeys.Process(uid: 33, service: "web.service", label: "web_t")]
    return try HiddenKeys(processes: running, uids: [0, 33, 1000], hasKeys: ownersWithKeys.contains)
        .warning(about: AppRule(name: "web", match: match))
}

@Test(arguments: [(AppRule.Match.unit("web.service"), "unit:web.service"), (.securityLabel("web_t"), "uid:33/app:web")])
func aNewSectionHidesTheKeysOfItsCallersUID(match: AppRule.Match, newOwner: String) throws {
    #expect(try warning(match, ownersWithKeys: ["uid:33", "uid:0"])?.contains("hides the keys of uid:33 from") == true)
    #expect(try warning(match, ownersWithKeys: ["uid:0"]) == nil)
    #expect(try warning(match, ownersWithKeys: ["uid:33", newOwner]) == nil)
}

@Test func aStoppedServiceMayBeAnyonesWhoHasKeys() throws {
    let text = try #require(try warning(.unit("stopped.service"), ownersWithKeys: ["uid:0", "uid:1000"]))
    #expect(text.contains("may hide") && text.contains("uid:0, uid:1000"))
}

@Test func aSectionForAnAppIDHidesNothing() throws {
    #expect(try warning(.appID("a.b.c"), ownersWithKeys: ["uid:33"]) == nil)
}

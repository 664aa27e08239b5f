import KeystoreCore
import KeystorePolicyFiles
import Testing

@testable import LinuxHost

private let manager = "/user.slice/user-1000.slice/user@1000.service"
private let flatpak = "app-flatpak-org.example.App-77.scope"
private let container = "/machine.slice/box.scope/payload"

private struct Row: Sendable, CustomTestStringConvertible {
    let path: String
    var uid: UInt32 = 1000
    var uidKind = CallerFacts.UIDKind.permanent
    var label: String?
    var sandboxed = false
    var initPath = "/init.scope"
    var hierarchy = "0:"
    var owner: String?
    var refusal: Refusal?

    var testDescription: String { "\(path) as \(uid)" }

    var facts: CallerFacts {
        func listing(_ path: String) -> [UInt8] { Array("4:memory:/a.service\n0::/\n\(hierarchy):\(path)\n".utf8) }
        let root = ControlGroup.root(initListing: listing(initPath))
        return CallerFacts(
            uid: uid, uidKind: uidKind, groups: [uid, 50], label: label.flatMap { SecurityLabel.read(Array($0.utf8)) },
            cgroup: ControlGroup(listing: listing(path), root: root), isSandboxed: sandboxed, pid: 9, startTime: 1,
            chosenName: "ssh")
    }
}

private let policy: Configuration = {
    var policy = Configuration()
    policy.apps = ["nginx.service", "db@main.service", "cpu.service", #"a\x2db.service"#].map {
        AppRule(name: "unit", match: .unit($0))
    }
    policy.apps.append(AppRule(name: "mail", match: .securityLabel("/usr/bin/mail")))
    return policy
}()

private let ordinary: [Row] = [
    Row(path: "/", initPath: "/", owner: "uid:1000"),
    Row(path: "/docker/abc", initPath: "/docker/abc", owner: "uid:1000"),
    Row(path: "/user.slice/user-1000.slice/session-2.scope", label: "unconfined\0", owner: "uid:1000"),
    Row(path: "/system.slice/cron.service", uid: 0, owner: "uid:0"),
    Row(path: "\(manager)/app.slice/app-gnome-org.example.App-77.scope", owner: "uid:1000"),
    Row(path: "\(manager)/app.slice/app-flatpak-77.scope", owner: "uid:1000"),
    Row(path: "/system.slice/snap.a.service", owner: "uid:1000"),
]

private let apps: [Row] = [
    Row(path: "\(manager)/app.slice/\(flatpak)", sandboxed: true, owner: "uid:1000/app:org.example.App"),
    Row(
        path: "\(manager)/\(flatpak)", sandboxed: true, hierarchy: "1:name=systemd",
        owner: "uid:1000/app:org.example.App"),
    Row(path: #"\#(manager)/app-flatpak-org.a.b\x2dc-7.scope"#, sandboxed: true, owner: "uid:1000/app:org.a.b-c"),
    Row(
        path: "\(manager)/\(flatpak)/app-flatpak-org.b.B-1.scope", sandboxed: true,
        owner: "uid:1000/app:org.example.App"),
    Row(path: "\(manager)/\(flatpak)", label: "/usr/bin/mail", owner: "uid:1000/app:org.example.App"),
    Row(path: "/jobs/\(flatpak)", owner: "uid:1000/app:org.example.App"),
    Row(path: "\(manager)/app.slice/snap.firefox.firefox-1f-2e.scope", owner: "uid:1000/app:snap.firefox"),
    Row(path: #"/system.slice/snap.lxd\x2bui.hook.install-1f.scope"#, uid: 0, owner: "uid:0/app:snap.lxd"),
    Row(path: "/system.slice/snap.lxd_two.daemon.service", uid: 0, owner: "uid:0/app:snap.lxd_two"),
    Row(path: "\(manager)/snap.b.b-1.scope", label: "snap.a.a (enforce)", owner: "uid:1000/app:snap.a"),
    Row(path: "/", label: "/usr/bin/mail (enforce)\n", sandboxed: true, owner: "uid:1000/app:mail"),
    Row(path: "/", label: "/usr/bin/mailx (enforce)", owner: "uid:1000"),
]

private let units: [Row] = [
    Row(path: "/system.slice/nginx.service", uid: 0, owner: "unit:nginx.service"),
    Row(path: "/system.slice/nginx.service", hierarchy: "1:name=systemd", owner: "unit:nginx.service"),
    Row(path: "/web.slice/web-a.slice/nginx.service/workers", sandboxed: true, owner: "unit:nginx.service"),
    Row(path: "/system.slice/nginx.service/\(flatpak)", label: "/usr/bin/mail", owner: "unit:nginx.service"),
    Row(path: "/system.slice/system-db.slice/db@main.service", owner: "unit:db@main.service"),
    Row(path: "/system.slice/system-db.slice/db@other.service", owner: "uid:1000"),
    Row(path: "/system.slice/_cpu.service", owner: "unit:cpu.service"),
    Row(path: #"/system.slice/a\x2db.service"#, owner: #"unit:a\x2db.service"#),
    Row(path: "\(manager)/app.slice/nginx.service", owner: "uid:1000"),
    Row(path: "\(manager)/system.slice/nginx.service", owner: "uid:1000"),
    Row(path: "/system.slice/other.service/nginx.service", owner: "uid:1000"),
    Row(path: "/delegated/system.slice/nginx.service", owner: "uid:1000"),
    Row(
        path: "\(container)/system.slice/nginx.service", initPath: "\(container)/init.scope",
        owner: "unit:nginx.service"),
    Row(
        path: "/system.slice/nginx.service", initPath: "\(container)/init.scope",
        refusal: .unplacedUnit("nginx.service")),
    Row(path: "/../nginx.service", uid: 0, initPath: "/../../init.scope", refusal: .unplacedUnit("nginx.service")),
]

private let dynamicUsers: [Row] = [
    Row(path: "/system.slice/a.service", uid: 62000, uidKind: .lent, owner: "unit:a.service"),
    Row(
        path: "/system.slice/b.service", uid: 62000, uidKind: .lendable, label: "/usr/bin/mail", owner: "unit:b.service"
    ),
    Row(path: "/system.slice/cron.service", uid: 62000, owner: "uid:62000"),
    Row(path: "/", uid: 62000, uidKind: .lendable, owner: "uid:62000"),
    Row(path: "/user.slice/user-62000.slice/session-1.scope", uid: 62000, uidKind: .lent, refusal: .strayDynamicUser),
    Row(
        path: "/user.slice/user-62000.slice/user@62000.service", uid: 62000, uidKind: .lent, refusal: .strayDynamicUser),
    Row(path: "/system.slice/a b.service", uid: 62000, uidKind: .lent, refusal: .unusableName),
]

private let sandboxes: [Row] = [
    "/", "/system.slice/other.service", "\(container)/system.slice/nginx.service", "\(container)\(manager)/\(flatpak)",
    "\(manager)/podman-1.scope/\(flatpak)", "\(manager)/app-flatpak-snap.firefox-1.scope",
    #"\#(manager)/app-flatpak-a.b.c\x2fd-1.scope"#,
].map { Row(path: $0, uid: 0, sandboxed: true, refusal: .unnamedSandbox) }

@Test(arguments: ordinary + apps + units + dynamicUsers + sandboxes)
private func theKernelsFactsDecideTheOwner(row: Row) throws {
    if let refusal = row.refusal {
        #expect(throws: refusal) { try row.facts.caller(under: policy) }
    } else {
        #expect(try row.facts.caller(under: policy).owner.description == row.owner)
    }
}

@Test func allowGroupsAdmitsItsMembersAndRoot() throws {
    var policy = policy
    policy.allowedGroups = [49, 50]
    #expect(try Row(path: "/").facts.caller(under: policy).owner == .user(1000))
    policy.allowedGroups = [49]
    #expect(try Row(path: "/", uid: 0).facts.caller(under: policy).isRoot)
    for row in [Row(path: "/"), Row(path: "/system.slice/nginx.service", uid: 0), Row(path: "/\(flatpak)", uid: 0)] {
        #expect(throws: Refusal.notInGroups) { try row.facts.caller(under: policy) }
    }
}

@Test func aDescriptionMarksTheNameThatTheProcessChose() throws {
    var facts = Row(path: "\(manager)/\(flatpak)").facts
    facts.chosenName = "x\") root\n"
    let expected = #"the app org.example.App (pid 9, which calls itself "x\") root\u{a}")"#
    #expect(try facts.caller(under: policy).description == expected)
}

@Test func aNameCannotShiftTheFieldsOfStat() throws {
    let rest = "S 1 2 3 4 5 4194308 7 8 9 10 11 12 13 14 15 16 17 18 777 20\n"
    let stat = try #require(ProcessStat(Array("9 (a) R 1 (b) \(rest)".utf8)))
    #expect((stat.name, stat.isExiting, stat.startTime) == ("a) R 1 (b", true, 777))
    #expect(ProcessStat(Array("9 (a) S 1".utf8)) == nil)
}

import Testing

@testable import KeystoreCommands

@Test func theSessionBusIsTheNamedOneOrElseTheUsers() {
    let folder = ["XDG_RUNTIME_DIR": "/run/a,b;é"]
    #expect(Desktop(environment: folder).sessionBus == "unix:path=/run/a%2Cb%3B%C3%A9/bus")
    let both = folder.merging(["DBUS_SESSION_BUS_ADDRESS": "unix:path=/x"]) { first, _ in first }
    #expect(Desktop(environment: both).sessionBus == "unix:path=/x")
    #expect(Desktop(environment: [:]).examineNotifications() == .unavailable(cause: "there is no session bus"))
}

@Test func aPinentryIsJudgedByWhatItSaysOfItself() {
    #expect(Desktop(environment: ["PATH": "/dev/null"]).examinePinentry() == .missing)
    let withDisplay = Desktop(environment: ["DISPLAY": "none"])
    let curses = "/usr/bin/pinentry-curses"
    #expect(Pinentry(path: curses, on: withDisplay).examine() == .textOnly(path: curses))
    // It falls back to curses.
    let gtk = "/usr/bin/pinentry-gtk-2"
    #expect(Pinentry(path: gtk, on: withDisplay).examine() == .textOnly(path: gtk))
    guard case .broken = Pinentry(path: "/bin/false", on: withDisplay).examine() else {
        Issue.record("a program that does not answer passes for a pinentry")
        return
    }
}

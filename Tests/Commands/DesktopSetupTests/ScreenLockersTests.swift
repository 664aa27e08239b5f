import KeystoreAPI
import Testing

@testable import DesktopSetup

private func result(
    running: [[String]] = [], installed: [String] = [], on desktop: String = "sway", locked: Bool = false
) -> Check.Result? {
    ScreenLockers(running: running + [[], ["bash"]], installed: installed, desktop: desktop).check(
        isKeystoreLocked: locked)?.result
}

@Test func aLockedScreenOverAnUnlockedKeystoreIsAFault() {
    #expect(result(running: [["/usr/bin/swaylock", "-f"]]) == .fault)
    #expect(result(running: [["/usr/bin/swaylock", "-f"]], locked: true) == nil)
    #expect(result(running: [["man", "swaylock"]]) == nil)
}

@Test(arguments: [
    ("swaylock -f", Check.Result.note), ("keystorectl lock; swaylock", .ok), ("loginctl lock-session", .ok),
])
func anIdleTimerIsJudgedByWhatItRuns(command: String, expected: Check.Result) {
    #expect(result(running: [["swayidle", "timeout", "300", command]], installed: ["swaylock"]) == expected)
}

@Test func eachEventOfAnIdleTimerMustTell() {
    let tells = "loginctl lock-session"
    #expect(result(running: [["swayidle", "timeout", "300", "swaylock -f", "before-sleep", tells]]) == .note)
    #expect(result(running: [["swayidle", "timeout", "300", tells, "lock", "swaylock -f"]]) == .ok)
}

@Test func anInstalledLockerCountsUnlessTheDesktopHasItsOwn() {
    #expect(result(installed: ["i3lock"], on: "i3") == .note)
    #expect(result(installed: ["i3lock"], on: "ubuntu:GNOME") == nil)
    #expect(result(on: "i3") == nil)
}

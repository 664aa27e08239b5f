import KeystoreAPI
import KeystoreCommands

/// What `doctor` finds on the user's desktop.
package enum DesktopDiagnosis {
    package static let startPrompter: String =
        "Run 'keystorectl setup', or 'systemctl --user enable --now \(PrompterSetup.unit)', or 'keystorectl prompter'."

    package static func checks(for user: UserState) -> [Check] {
        var checks: [Check] = []
        if PrompterSetup.isOnDesktop, user.hasPrompter == false {
            checks.append(
                Check(
                    "prompter", .note, "no prompter is running, so nothing on this desktop can ask you",
                    nextStep: startPrompter))
        }
        // The unit has its manager's variables, and no terminal to fall back on.
        if user.hasPrompter == true, let manager = UserManager(), manager.isActive(PrompterSetup.unit) {
            checks += dialogs(on: Desktop(environment: manager.environment), failure: user.hasPasscode ? .fault : .note)
        } else if PrompterSetup.isOnDesktop {
            checks += dialogs(on: Desktop(), failure: .note)
        }
        let others = [
            ScreenLockers.check(isKeystoreLocked: user.locked), SecretServiceSetup.check(), PasskeySetup.check(),
        ]
        return checks + others.compactMap(\.self)
    }

    static func dialogs(on desktop: Desktop, failure: Check.Result) -> [Check] {
        // Asking may have systemd start the server. With no display that fails, and the bus then tries no more for minutes.
        let mayStartServer = UserManager().map { Desktop(environment: $0.environment).hasDisplay } ?? true
        return [pinentry(on: desktop, failure: failure)] + (mayStartServer ? [notifications(on: desktop)] : [])
    }

    private static func pinentry(on desktop: Desktop, failure: Check.Result) -> Check {
        let install = "Install pinentry-gnome3 or pinentry-qt."
        func failed(_ detail: String, _ nextStep: String) -> Check {
            Check("pinentry", failure, detail, nextStep: nextStep)
        }
        guard desktop.hasDisplay else {
            return failed(
                "the prompter has no display on which pinentry could ask for your passcode",
                "Run 'keystorectl setup' on your desktop.")
        }
        return switch desktop.examinePinentry() {
        case .graphical(let path): Check("pinentry", .ok, "\(path) can ask for your passcode in a window")
        case .missing: failed("there is no pinentry to ask for your passcode", install)
        case .textOnly(let path):
            failed("\(path) needs a terminal: it is of that kind, or cannot open the display", install)
        case .broken(let path, let cause): failed("\(path) does not work: \(cause)", install)
        }
    }

    private static func notifications(on desktop: Desktop) -> Check {
        let nextStep =
            "Prompts use pinentry instead. For one-click prompts, run a notification server that has actions."
        return switch desktop.examineNotifications() {
        case .withActions: Check("notices", .ok, "the notification server can show Allow and Deny")
        case .withoutActions: Check("notices", .note, "the notification server has no actions", nextStep: nextStep)
        case .unavailable(let cause):
            Check("notices", .note, "no notification server answers: \(cause)", nextStep: nextStep)
        }
    }
}

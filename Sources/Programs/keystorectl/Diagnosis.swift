import DesktopSetup
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import RecoveryKits

/// The checks of `doctor`. They change nothing, and look at the TPM's device nodes without opening them.
enum Diagnosis {
    private static let start: String =
        "As root, run 'systemctl enable --now keystored.socket'. Or set KEYSTORED_SOCKET to another daemon's socket."
    private static let readLog: String = "The daemon's log may say more: 'journalctl -u keystored'."

    /// `connect` gives the client whose keys are checked. `seesDesktop` says that they are this user's own.
    static func run(socket path: String, seesDesktop: Bool, connect: () throws(KeystoreError) -> Keystore) -> [Check] {
        let socket = socket(at: path)
        guard socket.result == .ok else { return [socket, tpm(reportedIn: nil)] }
        var checks = [socket, permissions(ofSocket: path)]
        do {
            let keystore = try connect()
            let status = try keystore.status()
            checks += [daemon(status), tpm(reportedIn: status)] + shortcomings(status)
            var records = RecoveryDiagnosis()
            checks += [store(status)] + keys(in: keystore, status, &records) + secrets(in: keystore, &records)
            checks.append(appIsolation(status))
            if seesDesktop, let user = try? keystore.userState() {
                let state = try? keystore.recoveryState()
                for app in state?.apps ?? [] { try? records.add(recordsOf: keystore.acting(for: app)) }
                checks.append(records.theft(of: user))
                if let state {
                    checks.append(records.recovery(state, in: (try? Home())?.kits, keystore, at: Clocks.wall))
                }
                checks += DesktopDiagnosis.checks(for: user).filter { new in !checks.contains { $0.name == new.name } }
            }
        } catch {
            checks += [Check("daemon", .fault, error.description, nextStep: readLog), tpm(reportedIn: nil)]
        }
        return checks
    }

    private static func socket(at path: String) -> Check {
        do throws(SystemError) {
            guard let status = try Files.status(of: path) else {
                return Check("socket", .fault, "\(path) does not exist", nextStep: start)
            }
            guard status.kind == .socket else {
                return Check(
                    "socket", .fault, "\(path) is not a socket",
                    nextStep: "Correct KEYSTORED_SOCKET, or move that file away and restart keystored.")
            }
            _ = try UnixSocket.connect(to: path)
            return Check("socket", .ok, "\(path) accepts connections")
        } catch {
            switch error.code {
            case ECONNREFUSED:
                return Check(
                    "socket", .fault, "nothing listens at \(path): a daemon that has stopped left it",
                    nextStep: "Start keystored again. It replaces the socket.")
            case EACCES, EPERM:
                return Check(
                    "socket", .fault, "uid \(geteuid()) may not connect to \(path)",
                    nextStep: "The socket needs mode 0666, and every folder above it must let you pass.")
            default:
                return Check("socket", .fault, error.description, nextStep: start)
            }
        }
    }

    /// Whoever can replace the socket can pose as the daemon.
    private static func permissions(ofSocket path: String) -> Check {
        let folder = Files.parent(of: path)
        guard let status = try? Files.status(of: folder) else {
            return Check("permissions", .fault, "cannot examine \(folder)", nextStep: "Check its owner and mode.")
        }
        let described =
            "\(folder) belongs to uid \(status.owner) and has mode 0\(String(status.mode, radix: 8))"
        let nextStep = "Keep the socket in a folder that only its owner can write to."
        if status.mode & S_IWOTH != 0, status.mode & S_ISVTX == 0 {
            return Check("permissions", .fault, "\(described): anyone can replace the socket", nextStep: nextStep)
        }
        if status.mode & (S_IWGRP | S_IWOTH) != 0 {
            return Check("permissions", .note, "\(described): others could put a socket there", nextStep: nextStep)
        }
        return Check("permissions", .ok, described)
    }

    private static func daemon(_ status: Status) -> Check {
        let detail = "keystored \(status.version) answers, and takes you for \(status.owner)"
        guard status.version != Release.version else { return Check("daemon", .ok, detail) }
        return Check(
            "daemon", .note, "\(detail); keystorectl is \(Release.version)",
            nextStep: "Restart keystored if it was upgraded.")
    }

    private static func appIsolation(_ status: Status) -> Check {
        guard !status.appIsolationIsExact else {
            return Check("apps", .ok, "the kernel names the very process behind each connection")
        }
        return Check(
            "apps", .note, "app isolation is best effort: the daemon finds a caller by its pid, which can be reused",
            nextStep: "Linux 6.5 and later make it exact. Users are kept apart either way.")
    }

    private static func tpm(reportedIn status: Status?) -> Check {
        let device = tpmDevice()
        guard let status else { return Check("tpm", .note, device.detail, nextStep: device.nextStep) }
        guard status.backend == .tpm else {
            return Check(
                "tpm", .note, "this store does not use a TPM; \(device.detail)",
                nextStep: device.nextStep ?? "A store keeps its backend. Only a new one can use the TPM.")
        }
        guard let chip = status.tpm else {
            return Check(
                "tpm", .fault, "the TPM does not answer the daemon; \(device.detail)",
                nextStep: device.nextStep ?? "Check the daemon's --tcti, and that its user is in the device's group.")
        }
        let detail = "the daemon reports \(chip.manufacturer), firmware \(chip.firmware)"
        return status.problem == nil
            ? Check("tpm", .ok, detail) : Check("tpm", .note, "\(detail), and the problem below")
    }

    private static func shortcomings(_ status: Status) -> [Check] {
        (status.tpm?.shortcomings ?? []).map { Check("chip", .note, $0) }
    }

    private static func tpmDevice() -> (detail: String, nextStep: String?) {
        guard let node = try? Files.status(of: "/dev/tpmrm0") else {
            guard (try? Files.status(of: "/dev/tpm0")) == nil else {
                return ("there is /dev/tpm0 but no /dev/tpmrm0", "keystored needs a TPM 2.0. This one may be a 1.2.")
            }
            return (
                "there is no /dev/tpmrm0", "To use a TPM, turn it on in the firmware, or give the VM or container one."
            )
        }
        let detail =
            "/dev/tpmrm0 has uid \(node.owner), gid \(node.group) and mode 0\(String(node.mode, radix: 8))"
        if node.mode & S_IWOTH != 0 { return (detail, "Every user can reach the TPM. Give the device mode 0660.") }
        if node.mode & S_IWGRP == 0 {
            return (detail, "Only its owner can open it. The tpm-udev package gives it to the group tss.")
        }
        return (detail, nil)
    }

    private static func store(_ status: Status) -> Check {
        guard let problem = status.problem else {
            return Check("store", .ok, "the daemon reports no problem with its \(status.backend) store")
        }
        return Check("store", .fault, problem, nextStep: readLog)
    }

    /// Nothing for someone who has none, or whose keys cannot be listed either.
    private static func secrets(in keystore: Keystore, _ records: inout RecoveryDiagnosis) -> [Check] {
        var count = 0
        var broken = NameList()
        do {
            try keystore.forEachPageOfSecrets { page in
                count += page.count
                for secret in page {
                    if secret.damaged || secret.invalidated {
                        broken.add(secret.name)
                    } else {
                        records.add(secret.policy, isRecoverable: secret.recoverable)
                    }
                }
            }
        } catch {
            return (try? keystore.listKeys(limit: 1)) == nil
                ? [] : [Check("secrets", .fault, "\(error)", nextStep: readLog)]
        }
        guard broken.count > 0 else {
            return count == 0 ? [] : [Check("secrets", .ok, "you have \(count), and none is damaged")]
        }
        return [
            Check(
                "secrets", .fault, "\(broken.count) of \(count) damaged or invalidated: \(broken)",
                nextStep: "Restore the store from a backup, or 'keystorectl secret delete' each and set it anew.")
        ]
    }

    private static func keys(in keystore: Keystore, _ status: Status, _ records: inout RecoveryDiagnosis) -> [Check] {
        do {
            return try KeyDiagnosis(of: keystore, checksPCRs: status.problem == nil, &records).checks
        } catch {
            return [
                Check(
                    "keys", .fault, status.problem == nil ? "\(error)" : "they cannot be listed",
                    nextStep: status.problem == nil ? readLog : "Mend the store first.")
            ]
        }
    }
}

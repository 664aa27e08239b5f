import KeystoreCore
import KeystorePOSIX

package struct SystemTime: TimeSource {
    package let bootID: String

    package init() throws(SystemError) {
        bootID = String(
            decoding: try Files.read("/proc/sys/kernel/random/boot_id", limit: 64).prefix(36), as: UTF8.self)
    }

    package var wall: Int { Clocks.wall }

    package var sinceBoot: Duration { Clocks.sinceBoot }
}
